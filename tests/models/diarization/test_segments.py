import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from gpuspk.models.diarization.segments import cut_segments, local_links
from gpuspk.models.segmentation.segmenter import Segmentation
from gpuspk.ops.sliding import half_overlapping

TURN, WINDOW = 50, 200  # frames


def segmented(talker):
    """Everyone talks alone, and each window numbers them in its own way."""
    local = half_overlapping(one_hot(talker, 3).float(), WINDOW)
    local = torch.stack([window.roll(number, 1) for number, window in enumerate(local)])
    odds = torch.full((len(talker), 1), 20.0)
    return Segmentation(odds, -odds, local)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=14))
def test_links_count_the_windows_that_two_segments_share(people):
    talker = torch.tensor(people).repeat_interleave(TURN)
    segments = cut_segments(segmentation := segmented(talker))
    met, same = local_links(segmentation, segments)
    whose = talker[[int(frames[0]) for frames in segments.frames]]
    owners = half_overlapping(segments.owners(len(talker)), WINDOW)
    held = torch.stack([(owners == number + 1).any(1) for number in range(len(whose))]).double()
    torch.testing.assert_close(met, held @ held.T, atol=1e-5, rtol=0)
    torch.testing.assert_close(same, met * (whose == whose[:, None]))

// The index, on which a recurring voice is named.
"use strict";

say($("notice"), sessionStorage.named);
sessionStorage.removeItem("named");
wireNaming((index) => data.voices[index].meeting, (outcome) => {
  sessionStorage.named = outcome;
  location.reload();
});
onpageshow = ({ persisted }) => persisted && location.reload(); // back from a meeting that was corrected

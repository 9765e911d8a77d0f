device: auto
method: paper
online: false
seed: 0
sizes:
  block_seconds: 30.0
  array_block_seconds: 4.0
gmm:
  components: 512
  iterations: 20
  tolerance: 0.001
  variance_floor: 0.01
  added_variance: 1.0e-06
paper:
  mouth_height: 1.2
  loading: 0.1
  noise_components: 1
  max_configurations: 250000
  live_components: 32
  mean_seconds: 3.0
  vote_seconds: 1.5
voice:
  background: null
  count: null
  split: 0.0
spatial:
  span_seconds: 8.0
  mouth_height: 1.2
  track_reach: 0.25
  seat_reach: 0.45
tracker:
  particles: 96
  sees: auto
  sway: 0.004
  hidden_seconds: 120.0
  shortest_seconds: 1.0
vote:
  penalty: -125.0
  weights: null
  ratio: 0.0
naming:
  speech_threshold: -1.2
  pause: 0.5
  unknown_threshold: 0.0
activity:
  threshold: 0.0
  peak: 2.0
  pause_seconds: 0.3
sweep:
  trials: 10000
  vary: []
  grid: false
  metric: auto
  folds: 5
  cache: null
live:
  enrol_seconds: 45.0
  noise_seconds: 15.0
  recordings: gpuspk-recordings
  unknown_seconds: 60.0
  unknown_voices: 8
  streams: 32
  meetings: 64
  messages_per_second: 500.0
  upload_megabytes: 20.0
executor:
  backend: local
  address: null
  cores: 4
  retries: 3

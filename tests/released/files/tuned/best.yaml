method: default
online: false
seed: 0
gmm:
  components: 256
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
  speech_threshold: 1.983562
  pause: 0.535667
  unknown_threshold: 0.0
activity:
  threshold: 0.0
  peak: 2.0
  pause_seconds: 0.3

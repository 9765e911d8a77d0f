# What every command composes, in this order; later wins. `gpuspk --cfg job` prints the result.
defaults:
  - gpuspk_defaults  # every setting with its default, from the dataclasses in gpuspk/settings/
  - gpuspk_saved  # the file that --config names, if any
  - method@_global_: default  # a whole recipe, which may set any section
  - sizes: cpu  # gpu where the device is one
  - executor: local
  - _self_

# Makes an overlay's `images` change the sidecars' image, which the operator has in a variable, as well.
images:
  - kind: Deployment
    path: spec/template/spec/containers/env/value

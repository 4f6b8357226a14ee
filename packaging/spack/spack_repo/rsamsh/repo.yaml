repo:
  namespace: rsamsh
  api: v2.0

version: v2
modules:
  - path: protos
lint:
  use: [STANDARD, COMMENT_RPC, COMMENT_FIELD, COMMENT_SERVICE]

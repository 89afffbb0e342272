version: v2
modules:
  - path: protos
lint:
  use: [STANDARD, COMMENT_RPC, COMMENT_FIELD, COMMENT_SERVICE]
  ignore_only: # GenerateStream carries the messages of Generate
    RPC_REQUEST_RESPONSE_UNIQUE: [protos/samegrain/proto/v1/ids.proto]
    RPC_REQUEST_STANDARD_NAME: [protos/samegrain/proto/v1/ids.proto]
    RPC_RESPONSE_STANDARD_NAME: [protos/samegrain/proto/v1/ids.proto]

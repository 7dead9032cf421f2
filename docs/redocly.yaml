# How openapi.yaml is linted.
extends: [recommended-strict]
telemetry: 'off'
rules:
  # A tunnel's success is a 101.
  operation-2xx-response: 'off'

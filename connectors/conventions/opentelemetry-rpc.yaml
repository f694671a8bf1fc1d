title: OpenTelemetry RPC
rank: 11
histograms:
  rpc_server_duration_milliseconds: 0.001
  rpc_server_duration: 0.001
  rpc_server_call_duration_seconds: 1
  rpc_server_call_duration: 1
also_failed: {error_type: .+}

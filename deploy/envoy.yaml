# Envoy in front of onnxmill: envoy --config-path envoy.yaml, with your own addresses.

static_resources:
  listeners:
    - name: onnxmill
      address:
        socket_address: {address: 127.0.0.1, port_value: 50051}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: onnxmill
                # Longer than the server's --stall-timeout.
                stream_idle_timeout: 600s
                # The window is what Envoy may buffer for each job.
                http2_protocol_options:
                  initial_stream_window_size: 8388608
                route_config:
                  virtual_hosts:
                    - name: onnxmill
                      domains: ["*"]
                      routes:
                        # Health and reflection too. No retry policy: only the client can repeat
                        # an upload.
                        - match: {prefix: /}
                          route:
                            cluster: onnxmill
                            # The default gives a job 15 s from the end of its upload to the end of
                            # its download, whatever progress it reports.
                            timeout: 0s
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: onnxmill
      # The chart with service.headless, so that Envoy sees each pod.
      type: STRICT_DNS
      lb_policy: LEAST_REQUEST
      connect_timeout: 5s
      load_assignment:
        cluster_name: onnxmill
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: onnxmill, port_value: 50051}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              initial_stream_window_size: 8388608

# Envoy in front of a site, with the agent as its rate limit service.
#   tidegate-agent --app shop --rls-listen 127.0.0.1:8703
static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: shop
                # Otherwise remote_address is whatever the client wrote in X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: shop}
                      # The agent reads all of a request's descriptors as one call.
                      rate_limits:
                        - actions:
                            - remote_address: {}
                            - request_headers: {header_name: ":method", descriptor_key: method}
                            - request_headers: {header_name: ":authority", descriptor_key: host}
                            - request_headers: {header_name: ":path", descriptor_key: path}
                        # Envoy drops a descriptor whose header is missing, so these stand alone.
                        # The content type tells a gRPC call, which method rules apply to.
                        - actions:
                            - request_headers: {header_name: content-type, descriptor_key: header.content-type}
                        - actions:
                            - request_headers: {header_name: x-api-key, descriptor_key: header.x-api-key}
                        # These restate a request's method.
                        - actions:
                            - request_headers: {header_name: x-http-method-override, descriptor_key: header.x-http-method-override}
                        - actions:
                            - request_headers: {header_name: x-http-method, descriptor_key: header.x-http-method}
                        - actions:
                            - request_headers: {header_name: x-method-override, descriptor_key: header.x-method-override}
                        # These tell a CORS preflight from a request that only resembles one. Cookies
                        # and credentials are sent only for a request that claims to be one.
                        - actions:
                            - request_headers: {header_name: origin, descriptor_key: header.origin}
                            - request_headers: {header_name: access-control-request-method, descriptor_key: header.access-control-request-method}
                            - request_headers: {header_name: authorization, descriptor_key: header.authorization, skip_if_absent: true}
                            - request_headers: {header_name: cookie, descriptor_key: header.cookie, skip_if_absent: true}
                            - request_headers: {header_name: content-length, descriptor_key: header.content-length, skip_if_absent: true}
                            - request_headers: {header_name: transfer-encoding, descriptor_key: header.transfer-encoding, skip_if_absent: true}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: shop
                      # A dead or silent agent lets traffic through.
                      failure_mode_deny: false
                      timeout: 1s
                      # Otherwise a refused gRPC call is UNAVAILABLE, which clients retry at once.
                      rate_limited_as_resource_exhausted: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: tidegate}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: shop
      load_assignment:
        cluster_name: shop
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 3000}
    - name: tidegate
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      load_assignment:
        cluster_name: tidegate
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8703}

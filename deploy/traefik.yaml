# A site whose every request Traefik first puts to the agent. This is for its file provider, with
# an entry point called web.
#   tidegate-agent --app shop --admin-listen 127.0.0.1:8701 --gateway-timeout-ms 30000
#
# Traefik waits 30 seconds for the agent. While the agent is dead, every request gets 500.
http:
  routers:
    shop:
      entryPoints: [web]
      rule: Host(`shop.example`)
      middlewares: [tidegate]
      service: shop
  middlewares:
    tidegate:
      forwardAuth:
        address: http://127.0.0.1:8701/v1/auth
        # Otherwise a redirect to a path would point at the agent's own address.
        preserveLocationHeader: true
        # A client's own X-Forwarded headers must not speak for Traefik.
        trustForwardHeader: false
  services:
    shop:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

# A service with the agent as its sidecar, for Kubernetes 1.29 or later. First store the token, and
# a copy of the rules:
#   kubectl create secret generic shop-agent --from-file=token=./token
#   tidegate rules export --app shop > rules.yaml
#   kubectl create configmap shop-rules --from-file=rules.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The agent drains for up to 28 seconds, after the service has stopped.
      terminationGracePeriodSeconds: 60
      containers:
        - name: shop
          image: shop:1.0 # Your service, listening on 0.0.0.0:3000.
          # The agent is ready before the service has started, so the pod needs this probe too. It
          # goes straight to the service: through the agent, a rule could refuse it.
          readinessProbe:
            tcpSocket: {port: 3000}
            periodSeconds: 2
          # Requests still arrive while the pod is being taken out of the Service.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
      initContainers:
        - name: tidegate-agent
          image: tidegate:0.1.0 # Built from deploy/Dockerfile.
          # This makes it a sidecar, which starts before the service and stops after it.
          restartPolicy: Always
          command: [tidegate-agent]
          # The machine's name is the host name, which is the pod's.
          args:
            - --console=https://tidegate.example
            - --app=shop
            - --token-file=/etc/tidegate/token
            - --listen=0.0.0.0:8080
            - --upstream=http://127.0.0.1:3000
            - --health-listen=0.0.0.0:8702
            - --state-dir=/var/lib/tidegate
            # What a new pod runs while the console is down. It goes stale, so refresh it with each deploy.
            - --fallback-rules=/etc/tidegate-rules/rules.yaml
            - --log-format=json
          ports:
            - {name: http, containerPort: 8080}
            - {name: health, containerPort: 8702}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: agent-token, mountPath: /etc/tidegate, readOnly: true}
            - {name: agent-rules, mountPath: /etc/tidegate-rules, readOnly: true}
            - {name: agent-state, mountPath: /var/lib/tidegate}
      volumes:
        - name: agent-token
          secret: {secretName: shop-agent}
        - name: agent-rules
          configMap: {name: shop-rules}
        - name: agent-state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 80, targetPort: 8080}

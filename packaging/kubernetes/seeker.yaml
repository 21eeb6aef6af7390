# seekerd on every node with the label seeker=on. Set the image below first: see docs/cluster.md.
apiVersion: v1
kind: Namespace
metadata:
  name: seeker
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: seeker
  namespace: seeker
data:
  seekerd.toml: |
    max-slowdown = "5%"
    metrics = "0.0.0.0:9847"
    no-log = true

    # By quality of service, as the systemd and the cgroupfs drivers name the classes.
    # Guaranteed pods sit directly under kubepods.
    [budgets.cgroup]
    "/kubepods.slice" = "1%"
    "/kubepods.slice/kubepods-burstable.slice" = "5%"
    "/kubepods.slice/kubepods-besteffort.slice" = "20%"
    "/kubepods" = "1%"
    "/kubepods/burstable" = "5%"
    "/kubepods/besteffort" = "20%"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: seeker
  namespace: seeker
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: seeker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: seeker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9847"
    spec:
      nodeSelector:
        kubernetes.io/os: linux
        seeker: "on"
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      # Samples name tasks by their ids on the node.
      hostPID: true
      containers:
        - name: seekerd
          image: localhost/seeker:0.1.0
          args: [--config, /etc/seeker/seekerd.toml]
          ports:
            - name: metrics
              containerPort: 9847
          securityContext:
            # Only this gives a writable /sys and the node's own cgroup paths.
            # seekerd drops the capabilities that it does not need.
            privileged: true
            readOnlyRootFilesystem: true
          # No CPU limit: a throttled daemon would leave clocks slow for longer than it promised.
          # It uses far less than it requests. On a full node the request is its weight against the
          # pod whose CPU it wakes on, since its own priority counts only inside this pod.
          resources:
            requests:
              cpu: 500m
              memory: 64Mi
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          livenessProbe:
            httpGet:
              path: /metrics
              port: metrics
            timeoutSeconds: 5
          volumeMounts:
            - name: config
              mountPath: /etc/seeker
              readOnly: true
            - name: runtime
              mountPath: /run/seeker
      volumes:
        - name: config
          configMap:
            name: seeker
        # The journal stays on the node, so that the next start undoes what a killed pod left.
        - name: runtime
          hostPath:
            path: /run/seeker
            type: DirectoryOrCreate

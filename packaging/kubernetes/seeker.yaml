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
    # Any pod may be a service, so each of these bounds response times. Work that never pauses is
    # not slowed under them: give such a pod the annotation seeker/max-slowdown.
    max-latency = "5%"
    metrics = "0.0.0.0:9847"
    no-log = true

    # By quality of service, as the systemd and the cgroupfs drivers name the classes, under any
    # cgroupRoot. Guaranteed pods sit directly under kubepods.
    [budgets.cgroup]
    "/**/*kubepods.slice" = "1% latency"
    "/**/*kubepods-burstable.slice" = "5% latency"
    "/**/*kubepods-besteffort.slice" = "20% latency"
    "/**/kubepods" = "1% latency"
    "/**/kubepods/burstable" = "5% latency"
    "/**/kubepods/besteffort" = "20% latency"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: seeker
  namespace: seeker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: seeker
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: seeker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: seeker
subjects:
  - kind: ServiceAccount
    name: seeker
    namespace: seeker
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
      serviceAccountName: seeker
      # Only the container that reads annotations gets the token.
      automountServiceAccountToken: false
      # Samples name tasks by their ids on the node.
      hostPID: true
      containers:
        - name: seekerd
          image: localhost/seeker:0.2.0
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
            # Through the pod's own /sys, seekerd would not hear the node's programs set speeds.
            - name: cpus
              mountPath: /sys/devices/system/cpu
        - name: pods
          image: localhost/seeker:0.2.0
          command: [seeker, pods, --node, $(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          volumeMounts:
            - name: runtime
              mountPath: /run/seeker
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
            - name: credentials
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
        - name: cpus
          hostPath:
            path: /sys/devices/system/cpu
        - name: credentials
          projected:
            sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
        - name: config
          configMap:
            name: seeker
        # The journal stays on the node, so that the next start undoes what a killed pod left.
        - name: runtime
          hostPath:
            path: /run/seeker
            type: DirectoryOrCreate

# Adds `seeker site` to the seeker pods. Set the image, the address and the fallback first: see docs/site.md.
#   kubectl patch -n seeker daemonset seeker --patch-file site.yaml
spec:
  template:
    spec:
      $setElementOrder/containers: [{name: seekerd}, {name: pods}, {name: site}]
      containers:
        - name: site
          image: localhost/seeker:0.2.0
          command: [seeker, site, --member, $(NODE)]
          args: [--prometheus, "http://prometheus.monitoring:9090", --fallback, 400W]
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
            - name: site-credentials
              mountPath: /etc/seeker
              readOnly: true
      volumes:
        # For --ca-file, --token-file and --basic-auth-file.
        - name: site-credentials
          secret:
            secretName: seeker-site
            optional: true

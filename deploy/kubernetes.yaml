# A scheduler and two workers under mutual TLS. Push the image and put its name below, then:
#
#   restart-dask certificates tls
#   kubectl create secret generic restart-dask-tls \
#       --from-file tls/ca.pem --from-file tls/scheduler.pem --from-file tls/worker.pem
#   kubectl apply --filename deploy/kubernetes.yaml
apiVersion: v1
kind: Service
metadata:
  name: restart-dask-scheduler
spec:
  selector: {app: restart-dask, role: scheduler}
  ports: [{name: dask, port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: restart-dask-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: restart-dask, role: scheduler}
  template:
    metadata:
      labels: {app: restart-dask, role: scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: registry.example.com/restart-dask:0.2.0
          args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "127.0.0.1:8787"]
          ports: [{name: dask, containerPort: 8786}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/restart-dask/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: restart-dask-tls
            defaultMode: 288 # 0440
            items: [{key: ca.pem, path: ca.pem}, {key: scheduler.pem, path: scheduler.pem}]
---
apiVersion: v1
kind: Service
metadata:
  name: restart-dask-worker
spec:
  clusterIP: None
  selector: {app: restart-dask, role: worker}
---
# A StatefulSet, so that a pod that is made again finds the spool of the one before it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: restart-dask-worker
spec:
  replicas: 2
  serviceName: restart-dask-worker
  podManagementPolicy: Parallel
  # A pod takes its jobs with it, so none is replaced until you delete it.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: restart-dask, role: worker}
  template:
    metadata:
      labels: {app: restart-dask, role: worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example.com/restart-dask:0.2.0
          args:
            - keep-worker.sh
            - tls://restart-dask-scheduler:8786
            - --nthreads=2
            - --no-nanny
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          env:
            - {name: RESTART_DASK_HOSTS, value: ""}
          # No memory limit: one job that passed it would have the whole container killed.
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/restart-dask/tls, readOnly: true}
            - {name: state, mountPath: /var/lib/restart-dask}
      volumes:
        - name: tls
          secret:
            secretName: restart-dask-tls
            defaultMode: 288 # 0440
            items: [{key: ca.pem, path: ca.pem}, {key: worker.pem, path: worker.pem}]
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# Draining a node would kill its jobs. Delete a worker's pod yourself, between two batches.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: restart-dask-worker
spec:
  maxUnavailable: 0
  selector:
    matchLabels: {app: restart-dask, role: worker}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: restart-dask
spec:
  podSelector:
    matchLabels: {app: restart-dask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: restart-dask}
    - ports: [{port: 8786}]

apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfattnrec-serving
spec: # The autoscaler sets the replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: tfattnrec-serving
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfattnrec-serving
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000 # The pipeline's user, which owns the versions.
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tfattnrec-serving
      containers:
        - name: serving
          image: tensorflow/serving:2.20.0
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/config/models.config
            - --monitoring_config_file=/config/monitoring.config
            - --enable_grpc_healthcheck_service=true
            - --enable_profiler=false
            # Otherwise TensorFlow starts a thread for each core of the node.
            - --tensorflow_intra_op_parallelism=2
            - --tensorflow_inter_op_parallelism=2
            # A gRPC client stays with one pod until it reconnects, so new pods would sit idle.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
          resources: # Two versions are in memory during a swap.
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          startupProbe: # The ports open once the first version is loaded and warmed up.
            grpc: {port: 8500}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe: # Health and status succeed even with no version loaded. This does not.
            httpGet: {path: /v1/models/din/metadata, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 8500}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # The server does not drain, so it must outlive its place in the Service.
              exec: {command: [sleep, "15"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # A subPath that does not exist yet would be made by root, and lock the pipeline out.
            - {name: pipeline, mountPath: /mnt/tfattnrec, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: pipeline
          persistentVolumeClaim: {claimName: tfattnrec}
        - name: config
          configMap: {name: tfattnrec-serving}
        - name: tmp
          emptyDir: {}

# One GPU for each pod, with server-side batching to keep it busy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - name: tensorflow/serving
    newTag: 2.20.0-gpu
patches:
  - target: {kind: Deployment}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --enable_batching=true
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --batching_parameters_file=/config/batching.config
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value:
          requests: {cpu: "2", memory: 8Gi}
          limits: {memory: 8Gi, nvidia.com/gpu: "1"}
      - op: add
        path: /spec/template/spec/tolerations
        value:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 4}

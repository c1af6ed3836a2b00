apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tfattnrec-serving
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tfattnrec-serving}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleUp: # Loading a version takes CPU for a moment, and that is not traffic.
      stabilizationWindowSeconds: 60
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tfattnrec-serving
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tfattnrec-serving

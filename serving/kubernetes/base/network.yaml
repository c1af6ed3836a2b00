apiVersion: v1
kind: Service
metadata:
  name: tfattnrec-serving
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: tfattnrec-serving
  ports:
    - {name: grpc, port: 8500, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 8501, targetPort: http, appProtocol: http}
---
# There is no authentication, and whoever reaches the gRPC port can also replace the list of
# models. So only pods of this namespace may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfattnrec-serving
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfattnrec-serving
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: grpc
        - port: http

# An example of a service. Copy it, and set your own name, image, app and health check.
# The image needs tfmetrics and gunicorn.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ranker
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: ranker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ranker
        tfmetrics/scrape: "true"
    spec:
      # Covers the preStop hook and the 30 s that gunicorn gives its workers to finish.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10606
      containers:
        - name: ranker
          image: ranker:1
          command:
            - tfmetrics
            - run
            - --children
            # Keep versions out of this label, so that graphs and alerts continue across a rollout.
            - --label=run=ranker
            - gunicorn
            - --bind=0.0.0.0:8000
            - --workers=2
            - --threads=4
            - --timeout=120  # includes the time that a worker takes to load its model
            - app:app
          env:
            - name: TFMETRICS_HOST
              value: 0.0.0.0
          ports:
            - name: http
              containerPort: 8000
            - name: tfmetrics
              containerPort: 10606
          # Probe the app. The port of tfmetrics answers before any worker has loaded the model.
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive for a moment after the pod has left the Service.
            preStop:
              exec:
                command: [sleep, "15"]
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              memory: 4Gi
---
apiVersion: v1
kind: Service
metadata:
  name: ranker
spec:
  selector:
    app.kubernetes.io/name: ranker
  ports:
    - name: http
      port: 80
      targetPort: http

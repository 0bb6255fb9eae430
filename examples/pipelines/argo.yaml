# argo submit --from workflowtemplate/onnxmill -p input=s3://models/chat/v3/ -p output=s3://models/chat/v3-int4/
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: onnxmill
spec:
  entrypoint: convert
  arguments:
    parameters:
      - name: input
      - name: output
      - {name: passes, value: "@int4"}
  templates:
    - name: convert
      # Exit 3 may pass, and so may the loss of a pod. Any other failure would only happen again.
      retryStrategy:
        limit: 4
        retryPolicy: Always
        expression: lastRetry.status == "Error" || lastRetry.exitCode in ["3", "130"]
      container:
        image: registry.example.com/onnxmill:0.2.0
        command: [onnxmill, convert]
        args:
          - "{{workflow.parameters.input}}"
          - "--output={{workflow.parameters.output}}"
          - "--passes={{workflow.parameters.passes}}"
          - --if-changed
          - --report=-
        envFrom:
          # The store's credentials.
          - secretRef: {name: onnxmill-pipeline}
          # From the chart. Without it, the job runs in this pod, and needs its disk.
          - secretRef: {name: onnxmill-client, optional: true}
        volumeMounts: [{name: onnxmill, mountPath: /etc/onnxmill}]
      volumes: [{name: onnxmill, secret: {secretName: onnxmill-client, optional: true}}]

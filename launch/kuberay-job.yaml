# A search on Kubernetes, with KubeRay 1.6 or later. Put in your image's name, then:
#   kubectl apply -f launch/kuberay-job.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: irslab-results
spec:
  accessModes: [ReadWriteMany] # every node writes its own trials
  resources:
    requests:
      storage: 10Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: irslab-tune-ddpg
spec:
  entrypoint: python /opt/irslab/launch/tune_ddpg.py --out /storage/results/tune_ddpg
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # a new attempt resumes from the volume
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token # KubeRay makes a random token, and keeps it in a Secret
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &not-root
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
          volumes: &volumes
            - name: results
              persistentVolumeClaim:
                claimName: irslab-results
          initContainers: # fsGroup does not apply to most shared volumes, which belong to root
            - name: own-results
              image: &image registry.example/irslab:0.1.0
              command: [install, -d, -o, "1000", -g, "1000", /storage/results]
              securityContext: {runAsNonRoot: false, runAsUser: 0}
              volumeMounts: &mounts
                - name: results
                  mountPath: /storage
          containers:
            - name: head
              image: *image
              volumeMounts: *mounts
              resources:
                limits: {cpu: "1", memory: 4Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *not-root
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "2", memory: 4Gi}

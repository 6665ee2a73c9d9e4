# Fits y = 3x + 1 on three workers. Each sees other data, and all end with the
# same weights because their gradients are averaged. Put in any image that has
# TensorFlow 2; no GPU is needed.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: fit-tensorflow
  annotations:
    grove.io/gang-restart: "on"
spec:
  successPolicy: AllWorkers
  runPolicy:
    backoffLimit: 3
  tfReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:latest
              resources:
                requests: {cpu: "1", memory: 1Gi}
              command: [python, -c]
              args:
                - |
                  import tensorflow as tf

                  strategy = tf.distribute.MultiWorkerMirroredStrategy()
                  rank, world = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
                  tf.random.set_seed(rank)
                  with strategy.scope():
                      weights = tf.Variable([0.0, 0.0], aggregation=tf.VariableAggregation.MEAN)

                  @tf.function
                  def step():
                      x = tf.random.normal([16])
                      with tf.GradientTape() as tape:
                          loss = tf.reduce_mean((weights[0] * x + weights[1] - (3 * x + 1)) ** 2)
                      weights.assign_sub(0.1 * tape.gradient(loss, weights))

                  for _ in range(60):
                      strategy.run(step)

                  ranks = strategy.reduce("SUM", strategy.run(lambda: tf.constant(float(rank))), axis=None)
                  slope, offset = weights.numpy()
                  print(f"rank={rank} world={world} sum={int(ranks)} slope={slope:.6f} offset={offset:.6f}")

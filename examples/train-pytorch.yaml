# Fits y = 3x + 1 on three pods of two processes each. Every process sees other
# data, and all end with the same weights because their gradients are averaged.
# Put in any image that has PyTorch; no GPU is needed.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: fit-pytorch
  annotations:
    grove.io/gang-restart: "on"
spec:
  nprocPerNode: "2"
  runPolicy:
    backoffLimit: 3
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:latest
              resources:
                requests: {cpu: "1", memory: 1Gi}
              command: [torchrun, --no-python, python, -c]
              args:
                - |
                  import torch
                  import torch.distributed as dist

                  dist.init_process_group("gloo")
                  rank, world = dist.get_rank(), dist.get_world_size()
                  torch.manual_seed(rank)
                  model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
                  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
                  for _ in range(60):
                      x = torch.randn(16, 1)
                      optimizer.zero_grad()
                      torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
                      optimizer.step()

                  ranks = torch.tensor([rank])
                  dist.all_reduce(ranks)
                  slope, offset = (p.item() for p in model.parameters())
                  print(f"rank={rank} world={world} sum={ranks.item()} slope={slope:.6f} offset={offset:.6f}\n", end="")
                  dist.destroy_process_group()
    Worker:
      replicas: 2
      template: *pod

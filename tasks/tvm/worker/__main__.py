"""A worker process."""

from supersonic_tasks.common.process import worker_loop
from supersonic_tasks.tvm.measure.runtimes import import_tvm

MEMORY_BYTES = 16 << 30

if __name__ == "__main__":
    import_tvm()
    from supersonic_tasks.tvm.worker.jobs import Jobs

    worker_loop.serve(Jobs().answer, MEMORY_BYTES)

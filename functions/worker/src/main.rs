//! Executes the runs that SQS tells it of.

use std::sync::Arc;

use oncue_aws::lambda;
use oncue_engine::worker::Worker;
use oncue_runner::Runner;
use oncue_runner::shell::Shell;

fn main() -> Result<(), lambda::Error> {
    oncue_script::serve_if_child();
    serve()
}

#[tokio::main(flavor = "current_thread")]
async fn serve() -> Result<(), lambda::Error> {
    let capacity = lambda::setting("ONCUE_MAX_CONCURRENT_RUNS")?;
    let memory_bytes = lambda::setting("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")? << 20;
    let sandbox = oncue_script::Sandbox::within(memory_bytes, capacity);
    sandbox.warm()?;
    let runner = Runner::new(Arc::new(sandbox), Shell::Function(std::env::var("ONCUE_SHELL_FUNCTION")?));
    let engine = lambda::engine(lambda::WORKER).await?;
    let worker = Worker { engine, executor: Arc::new(runner) };
    let max_workers = lambda::setting("ONCUE_MAX_WORKERS")?;
    lambda::serve_queue(worker, capacity, max_workers).await
}

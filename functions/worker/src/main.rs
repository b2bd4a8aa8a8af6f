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
    let places = lambda::setting("ONCUE_MAX_CONCURRENT_RUNS")?;
    let sandbox =
        oncue_script::Sandbox::within(lambda::setting("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")? << 20, places);
    sandbox.warm()?;
    let runner = Runner::new(Arc::new(sandbox), Shell::Function(std::env::var("ONCUE_SHELL_FUNCTION")?));
    lambda::serve_queue(
        Worker { engine: lambda::engine(lambda::WORKER).await?, executor: Arc::new(runner) },
        places,
        lambda::setting("ONCUE_MAX_WORKERS")?,
    )
    .await
}

//! Handles the events of EventBridge rules: the sweep, and the ticks of schedules.

use oncue_aws::lambda;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda::Error> {
    lambda::serve_rules(lambda::engine("oncue-cron").await?).await
}

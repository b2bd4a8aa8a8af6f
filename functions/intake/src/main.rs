//! Takes webhooks from API Gateway.

use oncue_aws::lambda;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda::Error> {
    lambda::serve_http(lambda::engine("oncue-intake").await?, oncue_web::intake, |_| Ok(())).await
}

//! What the service clients share.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, ConfigLoader, SdkConfig};
use aws_sdk_dynamodb::error::DisplayErrorContext;
use oncue_engine::Error;

fn loader(app: &'static str) -> ConfigLoader {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(2))
        .read_timeout(Duration::from_secs(20));
    let loader = aws_config::defaults(BehaviorVersion::latest())
        .retry_config(
            RetryConfig::standard().with_max_attempts(5).with_initial_backoff(Duration::from_millis(40)),
        )
        .timeout_config(timeouts.build());
    match AppName::new(app) {
        Ok(name) => loader.app_name(name),
        Err(_) => loader,
    }
}

/// With the credentials and region of whoever runs the command.
pub async fn operator_config() -> SdkConfig {
    loader("oncue").load().await
}

/// With the credentials that Lambda puts in the environment, which spares a cold start the search for others.
pub async fn function_config(function: &'static str) -> SdkConfig {
    loader(function).credentials_provider(EnvironmentVariableCredentialsProvider::new()).load().await
}

/// A client that is built when it is first used.
pub type Lazy<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

pub fn lazy<T: 'static>(config: &Arc<SdkConfig>, build: fn(&SdkConfig) -> T) -> Lazy<T> {
    let config = config.clone();
    LazyLock::new(Box::new(move || build(&config)))
}

/// The SDK's own text for an error leaves out its cause, and the full one ends in a dump of the response.
pub fn failed(doing: &str, error: impl std::error::Error) -> Error {
    let text = DisplayErrorContext(error).to_string();
    let dump_markers = [" (ServiceError(", " (DispatchFailure(", " (TimeoutError(", " (ResponseError("];
    let dump_start = dump_markers.into_iter().filter_map(|marker| text.find(marker)).min();
    Error::unavailable(doing, &text[..dump_start.unwrap_or(text.len())])
}

//! Secrets in SSM Parameter Store, under the stack's own path.

use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::operation::get_parameter::GetParameterError;
use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use oncue_engine::Result;
use oncue_engine::ports::Secrets;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{Secret, SecretName, expose};

use crate::client::{Lazy, failed, lazy};

const ADMIN_TOKEN: &str = "admin-token";

pub struct SsmSecrets {
    client: Lazy<Client>,
    stack: String,
}

impl SsmSecrets {
    pub fn new(config: &Arc<SdkConfig>, stack: String) -> Self {
        Self { client: lazy(config, Client::new), stack }
    }

    fn path(&self, name: &str) -> String {
        format!("/oncue/{}/{name}", self.stack)
    }

    pub(crate) async fn read(&self, name: &str) -> Result<Option<Secret>> {
        match self.client.get_parameter().name(self.path(name)).with_decryption(true).send().await {
            Ok(reply) => Ok(reply.parameter.and_then(|parameter| parameter.value).map(Secret::from)),
            Err(error) if error.as_service_error().is_some_and(GetParameterError::is_parameter_not_found) => {
                Ok(None)
            }
            Err(error) => Err(failed(&format!("read the parameter {}", self.path(name)), error)),
        }
    }

    async fn write(&self, name: &str, value: &Secret) -> Result<()> {
        let request = self.client.put_parameter().name(self.path(name)).value(expose(value)).overwrite(true);
        let reply =
            request.r#type(ParameterType::SecureString).tier(ParameterTier::IntelligentTiering).send().await;
        reply.map(drop).map_err(|error| failed(&format!("write the parameter {}", self.path(name)), error))
    }

    pub async fn set_admin_token(&self, token: &Secret) -> Result<()> {
        self.write(ADMIN_TOKEN, token).await
    }
}

#[async_trait]
impl Secrets for SsmSecrets {
    async fn get(&self, project: &Name, name: &SecretName) -> Result<Option<Secret>> {
        self.read(&format!("projects/{project}/{name}")).await
    }

    async fn set(&self, project: &Name, name: &SecretName, value: &Secret) -> Result<()> {
        self.write(&format!("projects/{project}/{name}"), value).await
    }

    async fn admin_token(&self) -> Result<Option<Secret>> {
        self.read(ADMIN_TOKEN).await
    }
}

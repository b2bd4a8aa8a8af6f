//! Blobs on S3.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::get_object::GetObjectError;
use aws_sdk_s3::presigning::PresigningConfig;
use bytes::Bytes;
use futures_util::future::try_join_all;
use oncue_engine::Result;
use oncue_engine::ports::Blobs;

use crate::client::{Lazy, failed, lazy};

/// A link lasts longer than any function runs.
fn link_lifetime() -> Result<PresigningConfig> {
    PresigningConfig::expires_in(Duration::from_secs(1200)).map_err(|error| failed("sign a link", error))
}

pub struct S3Blobs {
    client: Lazy<Client>,
    bucket: String,
}

impl S3Blobs {
    pub fn new(config: &Arc<SdkConfig>, bucket: String) -> Self {
        let build = |config: &SdkConfig| {
            // A custom endpoint has no DNS name for each bucket.
            let path_style = config.endpoint_url().is_some();
            Client::from_conf(aws_sdk_s3::config::Builder::from(config).force_path_style(path_style).build())
        };
        Self { client: lazy(config, build), bucket }
    }
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn put(&self, name: &str, data: Bytes) -> Result<()> {
        let request = self.client.put_object().bucket(&self.bucket).key(name).body(data.into());
        request.send().await.map(drop).map_err(|error| failed("write a blob", error))
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        match self.client.get_object().bucket(&self.bucket).key(name).send().await {
            Ok(object) => {
                let body = object.body.collect().await.map_err(|error| failed("read a blob", error))?;
                Ok(Some(body.into_bytes()))
            }
            Err(error) if error.as_service_error().is_some_and(GetObjectError::is_no_such_key) => Ok(None),
            Err(error) => Err(failed("read a blob", error)),
        }
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.bucket).key(name);
        request.send().await.map(drop).map_err(|error| failed("delete a blob", error))
    }

    async fn delete_folder(&self, folder: &str) -> Result<()> {
        let request = self.client.list_objects_v2().bucket(&self.bucket).prefix(format!("{folder}/"));
        let mut pages = request.into_paginator().page_size(50).send();
        while let Some(page) = pages.try_next().await.map_err(|error| failed("list blobs", error))? {
            let names = page.contents().iter().filter_map(|object| object.key());
            let deletions: Vec<_> = names.map(|name| self.delete(name)).collect();
            try_join_all(deletions).await?;
        }
        Ok(())
    }

    async fn upload_link(&self, name: &str) -> Result<Option<String>> {
        let link = self.client.put_object().bucket(&self.bucket).key(name).presigned(link_lifetime()?).await;
        Ok(Some(link.map_err(|error| failed("sign a link", error))?.uri().to_owned()))
    }

    async fn link(&self, name: &str, disposition: &str) -> Result<Option<String>> {
        let request = self
            .client
            .get_object()
            .bucket(&self.bucket)
            .key(name)
            .response_content_type("application/octet-stream")
            .response_content_disposition(disposition);
        let link = request.presigned(link_lifetime()?).await;
        Ok(Some(link.map_err(|error| failed("sign a link", error))?.uri().to_owned()))
    }
}

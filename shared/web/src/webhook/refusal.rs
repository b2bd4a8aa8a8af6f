//! Recording why a delivery started nothing, for `oncue refusals`.

use oncue_engine::Engine;
use oncue_engine::dispatch::Refusal;
use oncue_model::definitions::auth::Auth;
use oncue_model::project::Project;

use super::delivery::Delivery;
use super::providers::provider;
use crate::problem::Problem;

/// What is known of a delivery so far. Each step adds to it, as the next step may refuse the delivery.
#[derive(Default)]
pub struct DeliveryFacts {
    /// The provider's id for the delivery.
    pub id: Option<String>,
    body_bytes: usize,
    pub is_authentic: bool,
}

impl DeliveryFacts {
    pub fn note_arrival(&mut self, auth: &Auth, delivery: &Delivery) {
        self.id = provider(auth).delivery_id(delivery, None);
        self.body_bytes = delivery.body.len();
    }

    pub async fn record_refusal(
        &self,
        engine: &Engine,
        project: &Project,
        endpoint: &str,
        problem: &Problem,
    ) {
        let refusal = self.refusal(problem.status, problem.detail.clone());
        engine.refusals.note(project.name(), endpoint, self.is_authentic, refusal).await;
    }

    /// For a delivery that is answered with success, but is skipped, as by a filter.
    pub async fn record_skip(&self, engine: &Engine, project: &Project, endpoint: &str, reason: String) {
        let refusal = self.refusal(200, reason);
        engine.refusals.note(project.name(), endpoint, self.is_authentic, refusal).await;
    }

    fn refusal(&self, status: u16, reason: String) -> Refusal {
        Refusal { status, reason, delivery: self.id.clone(), body_bytes: self.body_bytes, unrecorded: 0 }
    }
}

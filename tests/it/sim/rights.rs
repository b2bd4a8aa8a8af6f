//! What each kind of process may do, as template.yaml grants it to the stack's functions.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Intake,
    Api,
    Cron,
    Worker,
    /// The command line, or `oncue serve`.
    Unlimited,
}

const TEMPLATE: &str = include_str!("../../../template.yaml");

/// The text of each statement in the policy of one function's role.
fn statements(role: &str) -> Vec<&'static str> {
    let (_, from_the_role) = TEMPLATE.split_once(&format!("\n  {role}Role:\n")).unwrap();
    from_the_role.split("\n\n").next().unwrap().split("- Effect: Allow").skip(1).collect()
}

impl Role {
    /// Only these load a revision's documents, and not just its definitions.
    pub fn has_documents(self) -> bool {
        matches!(self, Self::Worker | Self::Unlimited)
    }

    /// Whether one statement names the action and any of these parts of a resource.
    pub fn may(self, action: &str, resources: &[&str]) -> bool {
        static POLICIES: LazyLock<[Vec<&str>; 4]> =
            LazyLock::new(|| ["Intake", "Api", "Cron", "Worker"].map(statements));
        POLICIES.get(self as usize).is_none_or(|policy| {
            policy
                .iter()
                .any(|text| text.contains(action) && resources.iter().any(|resource| text.contains(resource)))
        })
    }

    pub fn may_use_blob(self, action: &str, name: &str) -> bool {
        let folder = name.split('/').next().unwrap();
        self.may(action, &["${BucketArn.Value}/*", &format!("${{BucketArn.Value}}/{folder}/*")])
    }
}

#[test]
fn the_template_is_read_role_by_role() {
    assert!(
        Role::Intake.may_use_blob("s3:PutObject", "runs/a")
            && Role::Worker.may_use_blob("s3:DeleteObject", "any/a")
    );
    assert!(
        !Role::Intake.may_use_blob("s3:DeleteObject", "runs/a")
            && !Role::Api.may_use_blob("s3:GetObject", "workspaces/a")
    );
    assert!(
        !Role::Intake.may("dynamodb:Query", &["/index/*"]) && Role::Cron.may("dynamodb:Query", &["/index/*"])
    );
}

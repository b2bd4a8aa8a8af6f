//! What a reader leaves to be checked later, once all of the project's definitions have been read.

use crate::parse::problem::Step;
use crate::values::folder::Folder;
use crate::values::secret::SecretName;

/// Something that a definition names and that must exist in its project, or a remark on the definition
/// that is reported along with the missing ones.
#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    /// A document of the project, by its path.
    Script(String),
    Recipe {
        name: String,
        profile: Option<String>,
    },
    Model(String),
    Setting(String),
    /// A member of a workflow's `params`.
    Parameter(String),
    Definition(Folder, String),
    /// The `github.secret` of oncue.yaml.
    GithubSecret,
    Workflow {
        name: String,
        /// The parameters that it is given.
        given: Vec<String>,
    },
    /// A member of a workflow's `state`. `None` if the expression may read any member.
    StateMember(Option<String>),
    /// An event that a task waits for.
    AwaitedEvent(String),
    /// A secret that a task reads.
    Secret(SecretName),
    /// Something that is valid, but almost certainly a mistake.
    Warning {
        message: String,
        remedy: String,
    },
    /// Something that can be read and run, but is refused when publishing.
    Unpublishable {
        message: String,
        remedy: String,
    },
}

/// What a reference that cannot be resolved amounts to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// The project cannot be published.
    Error,
    /// The project runs all the same, and fails or does nothing at that place.
    Warning,
}

impl Reference {
    pub fn severity(&self) -> Severity {
        match self {
            Self::StateMember(_)
            | Self::Setting(_)
            | Self::Parameter(_)
            | Self::Warning { .. }
            | Self::Definition(Folder::Workflows, _) => Severity::Warning,
            Self::Model(name) if name == "default" => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

/// A reference, and the path of the value in its document that makes it.
#[derive(Clone, Debug)]
pub struct ReferenceAt {
    pub path: Vec<Step>,
    pub reference: Reference,
}

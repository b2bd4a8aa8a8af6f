//! The one integration test binary.
//!
//! A test that takes a [`site::Host`] is written once and runs twice: as `local::…` against
//! `oncue serve`, and as `aws::…`, which is ignored unless tests/emulator provides a stack.

/// Declares the two tests for each function named.
macro_rules! on_both_hosts {
    ($($test:ident),+ $(,)?) => {
        mod local {
            $(#[tokio::test]
            async fn $test() {
                super::$test($crate::site::Host::Local).await
            })+
        }
        mod aws {
            $(#[tokio::test]
            #[ignore = "needs tests/emulator"]
            async fn $test() {
                super::$test($crate::site::Host::Aws).await
            })+
        }
    };
}

mod access;
mod agents;
mod cli;
mod clients;
mod correlation;
mod crashes;
mod data_folder;
mod dates;
mod docs;
mod doubled_work;
mod downstream;
mod editor_schemas;
mod fairness;
mod formats;
mod functions;
mod fuzz;
mod growth;
mod hooks;
mod kept_deliveries;
mod layout;
mod limits;
mod live_rules;
mod mock;
mod models;
mod operating;
mod ordering;
mod outages;
mod outbound;
mod ports;
mod project_tests;
mod providers;
mod redaction;
mod retention;
mod retries;
mod right_results;
mod rules;
mod runs;
mod samples;
mod schedules;
mod script_types;
mod scripts;
mod serve;
mod shell;
mod shortages;
mod sim;
mod site;
mod stopping;
mod timetables;
mod tools;
mod webhooks;
mod workflows;

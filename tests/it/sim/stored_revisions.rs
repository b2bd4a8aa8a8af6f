//! A revision that an earlier version has published, and that this one finds fault with.

use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::HOUR;
use serde_json::json;

use super::{World, simulate};
use crate::site::Files;

async fn serving(files: Files<'_>) -> World {
    let world = World::running(0, &[("job.js", "")]).await;
    let mut bundle = Bundle::default();
    for (path, text) in files.iter().chain(&[("job.js", "")]) {
        bundle.add("", path.parse().unwrap(), text.as_bytes().to_vec().into());
    }
    let (project, problems) = Project::compile(bundle.id(), bundle);
    assert!(!problems.is_empty());
    world.publish_unchecked(&project).await;
    world
}

#[test]
fn a_definition_whose_guard_cannot_be_read_is_closed_and_the_rest_goes_on() {
    simulate(async {
        let world = serving(&[
            ("events/filter.yaml", "auth: none\nscript: job.js\nfilter: gone(payload)"),
            ("events/schema.yaml", "auth: none\nscript: job.js\nschema: {type: thing}"),
            ("events/gate.yaml", "auth: none\nworkflow: gate"),
            ("events/sound.yaml", "auth: none\nscript: job.js"),
            (
                "workflows/gate.yaml",
                "start: a\nstates: {a: {type: gate_task, inbox: {title: Go?, assignedTo: '${gone(1)}'}, on: {approved: z}}, z: {type: terminal}}",
            ),
        ])
        .await;
        for path in ["/events/filter", "/events/schema", "/events/gate", "/workflows/gate/start"] {
            assert_eq!(world.send_once(path, &json!({})).await.unwrap().0, 503, "{path}");
        }
        world.start("/events/sound", &json!({})).await;
        world.finish(HOUR).await;
        assert_eq!(world.runs().len(), 1);
    });
}

#[test]
fn a_check_that_is_new_does_not_stop_what_is_stored() {
    simulate(async {
        let flow = "start: a\nstates: {a: {type: tool_task, tool: doc_list, on: {success: z}, catch: {failure: z}}, z: {type: terminal}}";
        let world = serving(&[("workflows/w.yaml", flow)]).await;
        let id = world.start("/workflows/w/start", &json!({})).await;
        world.finish(HOUR).await;
        assert_eq!(world.run(&id).status(), Status::Completed);
    });
}

//! A node that is several jobs: a sub-DAG, an array, a sweep or `queue N`.

use std::mem;

use gridcoop_model::{Array, Node};

use super::{Ends, Flattener, Outer};
use crate::Refusal;
use crate::dag::files::Situation;
use crate::dag::graph::{Body, Declared};
use crate::dag::jobs::{Plan, Request};
use crate::dag::settings::Conduct;

impl Flattener<'_> {
    /// Its scripts must run once, so each becomes a node.
    pub(super) fn group(
        &mut self,
        node: &Declared,
        name: &str,
        plan: &Plan,
        request: Request,
        outer: Outer,
    ) -> Result<Ends, Refusal> {
        let (at, conduct) = (&node.at, &request.situation.conduct);
        if conduct.skip_on.is_some() && conduct.pre.is_some() {
            return Err(at.refuse("PRE_SKIP cannot skip a sub-DAG or a node of several jobs; give it to a single job"));
        }
        let bare = Conduct { pre: None, post: None, ..conduct.clone() };
        let situation = |follows| Situation { folder: node.folder.clone(), follows, conduct: bare.clone() };
        let (before, during, after) =
            (situation(outer.follows), situation(outer.follows || conduct.pre.is_some()), situation(true));
        let script = |this: &mut Self, line: &Option<_>, kind, status, situation| {
            let Some(line) = line else { return Ok(None) };
            let made = this.jobs.script(line, status, Request { situation, ..request })?;
            this.add(Node { name: format!("{name}.{kind}"), ..made }, outer.priority, at).map(Some)
        };
        let pre = script(self, &conduct.pre, "pre", None, &before)?;
        let mut ends = Ends::default();
        if let Body::Subdag(inner) = &node.body {
            if conduct.abort_on.is_some() {
                return Err(at.refuse(
                    "ABORT-DAG-ON cannot apply to a sub-DAG, which has no exit status here; give it to its nodes",
                ));
            }
            let has_variables = !node.settings.variables.is_empty();
            for (what, is_given) in [
                ("RETRY", conduct.retries > 0),
                ("CATEGORY", node.settings.category.is_some()),
                ("VARS", has_variables),
            ] {
                if is_given {
                    self.reader.warn(at.note(format!(
                        "{what} is ignored for a sub-DAG, whose nodes join this workflow; give it to them"
                    )));
                }
            }
            if let Some(aborting) = inner.nodes.iter().find(|it| it.settings.conduct.abort_on.is_some()) {
                self.reader
                    .warn(aborting.at.note("this node's ABORT-DAG-ON stops the whole workflow, not only its sub-DAG"));
            }
            let prefix = format!("{name}+");
            ends =
                self.graph(inner, Outer { prefix: &prefix, hidden: prefix.len(), follows: during.follows, ..outer })?;
        } else {
            let own_limit = if let Body::Foreign(it) = &node.body {
                it.draft.spec.array.as_ref().and_then(Array::max_live)
            } else {
                None
            };
            let category = match (&node.settings.category, own_limit) {
                (Some(_), Some(_)) => {
                    return Err(at.refuse("an array with a limit of its own cannot also have a CATEGORY; remove one"));
                }
                (Some(category), None) => Some(self.category(category, outer, None)),
                (None, most) => most.map(|_| self.category(&format!("{} ", node.name), outer, most)),
            };
            for (number, made) in
                self.jobs.nodes(&node.body, plan, Request { situation: &during, ..request })?.into_iter().enumerate()
            {
                ends.first.push(self.add(
                    Node { name: format!("{name}.{number}"), category, ..made },
                    outer.priority,
                    at,
                )?);
            }
            ends.last = ends.first.clone();
        }
        if let Some(pre) = pre {
            self.link(vec![pre], mem::replace(&mut ends.first, vec![pre]));
        }
        if let Some(post) = script(self, &conduct.post, "post", Some("0"), &after)? {
            self.reader
                .warn(at.note("the POST script of a sub-DAG or of several jobs runs only if all of them succeed"));
            self.link(mem::replace(&mut ends.last, vec![post]), vec![post]);
        }
        Ok(ends)
    }
}

//! The points at which a crash leaves something different behind. Each is a trace event, which
//! shows where a commit spends its time and lets a fault test stop the process exactly there.

pub(super) fn reached(step: &'static str) {
    tracing::trace!(target: "kstreams::step", step);
}

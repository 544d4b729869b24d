//! A task's nodes, and the factories that create them from an untyped graph.
//!
//! Types are erased only between factories. Once linked, a record goes from node to node by a plain
//! typed call.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::scope::{Link, Receiver, Scope};
use super::{Context, Data, Gate, Processor, Punctuation, Setup};
use crate::record::RecordView;
use crate::{Record, Result};

pub(crate) trait Punctuated {
    fn punctuate(&mut self, scope: Scope<'_>, tick: Punctuation) -> Result<()>;
}

/// What a source did with a record.
pub(crate) enum Intake {
    Taken,
    /// It is skipped or a dead letter, for this cause.
    Refused(String),
}

pub(crate) trait Source {
    fn process(&mut self, scope: Scope<'_>, input: &RecordView<'_>) -> Result<Intake>;

    /// The time that `process` will give the record, or `None` if it will refuse it.
    fn timestamp(&mut self, input: &RecordView<'_>) -> Option<i64>;
}

/// Creates a node for one task, given the `link` of each of its children.
pub(crate) type Factory = Arc<dyn Fn(&mut Setup<'_>, &[&dyn Any]) -> Node + Send + Sync>;

pub(crate) enum Node {
    Source(Box<dyn Source>),
    /// `link` holds a [`Link`] of the node's input types.
    Inner {
        link: Box<dyn Any>,
        punctuated: Option<Rc<RefCell<dyn Punctuated>>>,
    },
}

pub(super) fn typed_links<K: Data, V: Data>(children: &[&dyn Any]) -> Vec<Link<K, V>> {
    let typed =
        |child: &&dyn Any| child.downcast_ref().cloned().expect("the builder links equal types");
    children.iter().map(typed).collect()
}

pub(crate) fn processor_factory<KIn: Data, VIn: Data, KOut: Data, VOut: Data, P>(
    supplier: impl Fn(&mut Setup<'_>) -> P + Send + Sync + 'static,
) -> Factory
where
    P: Processor<KIn, VIn, KOut, VOut>,
{
    Arc::new(move |setup, children| {
        let (processor, children) = (supplier(setup), typed_links(children));
        let (gates, input) = (setup.gates_ahead(), PhantomData);
        let node = Rc::new(RefCell::new(ProcessorNode { processor, children, gates, input }));
        let link: Link<KIn, VIn> = node.clone();
        Node::Inner { link: Box::new(link), punctuated: Some(node) }
    })
}

struct ProcessorNode<P, KIn, VIn, KOut, VOut> {
    processor: P,
    children: Vec<Link<KOut, VOut>>,
    gates: Vec<Rc<Gate>>,
    input: PhantomData<(KIn, VIn)>,
}

impl<P, KIn, VIn, KOut, VOut> Receiver<KIn, VIn> for ProcessorNode<P, KIn, VIn, KOut, VOut>
where
    P: Processor<KIn, VIn, KOut, VOut>,
{
    fn receive(&mut self, scope: Scope<'_>, record: Record<KIn, VIn>) -> Result<()> {
        let clock = &scope.task.clock;
        let parent_time = clock.record.replace(record.timestamp);
        let mut context = Context { scope, children: &self.children, gates: &self.gates };
        let result = self.processor.process(&mut context, record);
        clock.record.set(parent_time);
        result
    }
}

impl<P, KIn, VIn, KOut, VOut> Punctuated for ProcessorNode<P, KIn, VIn, KOut, VOut>
where
    P: Processor<KIn, VIn, KOut, VOut>,
{
    fn punctuate(&mut self, scope: Scope<'_>, tick: Punctuation) -> Result<()> {
        scope.task.clock.record.set(tick.timestamp);
        let mut context = Context { scope, children: &self.children, gates: &self.gates };
        self.processor.punctuate(&mut context, tick)
    }
}

//! Closures as processors.

use std::cell::RefCell;
use std::rc::Rc;

use super::scope::{Link, Receiver, Scope};
use super::{Context, Data, Processor};
use crate::{Record, Result};

pub(crate) struct FromFn<F>(F);

impl<F> FromFn<F> {
    pub fn new<KIn, VIn, KOut, VOut>(process: F) -> Self
    where
        F: FnMut(&mut Context<'_, KOut, VOut>, Record<KIn, VIn>) -> Result<()>,
    {
        Self(process)
    }
}

impl<KIn, VIn, KOut, VOut, F> Processor<KIn, VIn, KOut, VOut> for FromFn<F>
where
    F: FnMut(&mut Context<'_, KOut, VOut>, Record<KIn, VIn>) -> Result<()> + 'static,
{
    fn process(
        &mut self,
        context: &mut Context<'_, KOut, VOut>,
        record: Record<KIn, VIn>,
    ) -> Result<()> {
        (self.0)(context, record)
    }
}

/// Lends a closure the key, and puts that key on whatever the closure forwards.
pub(crate) struct FixedKey<F, K, VOut> {
    process: F,
    /// From the first record on, which shows the node's children.
    outlet: Option<Rc<RefCell<Outlet<K, VOut>>>>,
}

struct Outlet<K, V> {
    key: K,
    children: Vec<Link<K, V>>,
}

impl<F, K, VOut> FixedKey<F, K, VOut> {
    pub fn new(process: F) -> Self {
        Self { process, outlet: None }
    }
}

impl<K: Data, V, VOut: Data, F> Processor<K, V, K, VOut> for FixedKey<F, K, VOut>
where
    F: FnMut(&mut Context<'_, (), VOut>, &K, Record<(), V>) -> Result<()> + 'static,
{
    fn process(&mut self, context: &mut Context<'_, K, VOut>, record: Record<K, V>) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        let outlet = self.outlet.get_or_insert_with(|| {
            Rc::new(RefCell::new(Outlet { key: key.clone(), children: context.children.to_vec() }))
        });
        outlet.borrow_mut().key.clone_from(&key);
        let children: [Link<(), VOut>; 1] = [outlet.clone()];
        let (scope, gates) = (context.scope.reborrow(), context.gates);
        let record = Record { key: (), value, timestamp, headers };
        (self.process)(&mut Context { scope, children: &children, gates }, &key, record)
    }
}

impl<K: Data, V: Data> Receiver<(), V> for Outlet<K, V> {
    fn receive(&mut self, scope: Scope<'_>, record: Record<(), V>) -> Result<()> {
        let Record { value, timestamp, headers, .. } = record;
        let record = Record { key: self.key.clone(), value, timestamp, headers };
        Context { scope, children: &self.children, gates: &[] }.forward(record)
    }
}

//! Puts the brokers and depositors of `mec-sink` together, runs them and stops them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use prometheus::PullingGauge;
use rtd_inbox::Inbox;
use rtd_service::{Monitor, Shutdown, ports};

use crate::actuator;
use crate::bus_sink::BusSink;
use crate::depositors::v2x::V2xDepositor;
use crate::depositors::{bus, collector};
use crate::dispatch::Dispatcher;
use crate::etx::{EtxLink, Partner};
use crate::inputs::Inputs;
use crate::intersections::Intersections;
use crate::kind::{Kind, Source};
use crate::meters::Meters;
use crate::readers::{self, Readers};
use crate::records::Recorder;
use crate::settings::{Address, Input, Plan, Settings, Variables};
use crate::workers::{STOP_GRACE, Workers};

/// Runs until `shutdown` is requested or something fails for good.
pub fn run(settings: &Settings, variables: &Variables, shutdown: &Shutdown) -> Result<()> {
    let mut plan = Plan::read(settings, variables)?;
    if plan.asks_for_polygons {
        tracing::warn!(
            "DEPOSITORS_POLYGON_MQTT_ENABLED is set, but there is no polygon publisher: \
             nothing from its topic is deposited"
        );
    }
    let plain = settings.mqtt.broker()?;
    let reads_buses = plain.is_some() || plan.mqtt_inputs.iter().any(|(it, _)| *it == Source::Bus);
    let registry = reads_buses.then(|| settings.kafka.registry()).transpose()?;

    let monitor = Monitor::new();
    // Before the brokers' checks, which alone would make a starting process look healthy.
    let names =
        plan.mqtt_inputs.iter().map(|it| &it.1).chain(plan.api_inputs.iter().map(|it| &it.1));
    names.for_each(|input| readers::hold(&monitor, input, "starting".into()));
    monitor.serve_with(&settings.monitor, ports::MEC, actuator::routes(&monitor))?;
    let recorder = (plan.metrics_topic.as_ref())
        .map(|topic| Recorder::new(&plan.connection, settings.topics.spec(topic), &monitor));
    let meters = Arc::new(Meters::new(&monitor, recorder.transpose()?)?);
    let partner = plan.partner.take().map(Partner::new).transpose()?.map(Arc::new);
    let workers = Workers::new(shutdown);

    let mut dispatcher = Dispatcher::new(meters.clone(), &settings.priorities)?;
    let has_plain = plain.is_some();
    let plain = plain.map(|(target, endpoint)| (target, Address::Fixed(endpoint)));
    for (target, address) in plan.brokers.drain(..).chain(plain) {
        match address {
            Address::Fixed(endpoint) => dispatcher.add(target, endpoint, &monitor)?,
            Address::Etx(etx) => {
                let link = EtxLink::new(*etx, partner.clone(), workers.alarm.clone());
                dispatcher.add(target, link, &monitor)?;
            }
        }
    }
    let dispatcher = Arc::new(dispatcher);

    let (intersections, maps_read) = start_collector(&plan, &monitor)?;
    let preview = partner.clone().filter(|_| plan.previews_tims);
    let v2x = Arc::new(V2xDepositor::new(dispatcher.clone(), intersections, maps_read, preview));
    if let (true, Some(registry)) = (has_plain, &registry) {
        let subscription = BusSink::subscription(&settings.application, &settings.topics);
        let inbox = Inbox::kafka(&plan.connection, &subscription)?;
        inbox.status().watch(&monitor, BusSink::STAGE)?;
        let prefix = settings.mqtt.mqtt_topic_prefix.clone();
        let handle = bus::json(dispatcher.clone(), registry, prefix);
        workers.consume(BusSink::STAGE, inbox, handle)?;
    }

    let inputs = Inputs {
        plan: &plan,
        readers: Readers { connection: &plan.connection, monitor: &monitor, stop: shutdown },
        workers: &workers,
        dispatcher: &dispatcher,
        meters: &meters,
        v2x,
        partner,
        registry,
    };
    std::thread::scope(|scope| {
        inputs.start(scope);
        update_gauges_until_stopped(&meters, &dispatcher, shutdown);
    });
    workers.stop(|| {
        dispatcher.stop(STOP_GRACE);
        meters.flush();
    })
}

/// Returns the MAP cache, and the signal that it is filled.
fn start_collector(plan: &Plan, monitor: &Monitor) -> Result<(Arc<Intersections>, Shutdown)> {
    let (known, maps_read) = (Arc::<Intersections>::default(), Shutdown::new());
    let counted = known.clone();
    monitor.register(PullingGauge::new(
        "mec_deposit_map_intersections",
        "Intersections whose position is known from a MAP",
        Box::new(move || counted.count() as f64),
    )?)?;
    if plan.mqtt_inputs.iter().any(|(source, _)| *source == Source::Ode(Kind::SPAT)) {
        let Input { name, group, topic } = plan.map_collector.clone();
        let connection = plan.connection.clone().set("group.id", group);
        let (known, maps_read) = (known.clone(), maps_read.clone());
        // It has nothing to commit, so a stop does not wait for it.
        let collect = move || collector::collect(&connection, &topic, &known, &maps_read);
        std::thread::Builder::new().name(name).spawn(collect)?;
    }
    Ok((known, maps_read))
}

fn update_gauges_until_stopped(meters: &Meters, dispatcher: &Dispatcher, shutdown: &Shutdown) {
    let (mut seconds, mut before) = (0_u64, 0);
    while shutdown.sleep(Duration::from_secs(1)) {
        let published = dispatcher.published("ETX");
        meters.etx_publish_rate.set((published - before) as i64);
        (seconds, before) = (seconds + 1, published);
        if seconds % 60 == 0 {
            meters.age_maxima();
        }
    }
}

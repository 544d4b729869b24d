//! The `rtd-pubsub` binary.

use std::process::ExitCode;

use rtd_inbox::Inbox;
use rtd_mqtt::PrioritySettings;
use rtd_pubsub::{AgemoFlags, PubSubSettings, Service};
use rtd_service::{
    ApplicationSettings, Extras, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings,
    ports,
};

/// Hands out MQTT topics, and tells each one's publisher whether anybody listens. With
/// BOOTSTRAP_SERVERS it also publishes the enriched buses that subscribers ask for.
#[derive(clap::Parser)]
struct Settings {
    #[command(flatten)]
    pubsub: PubSubSettings,
    #[command(flatten)]
    agemo: AgemoFlags,
    #[command(flatten)]
    priorities: PrioritySettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    monitor: MonitorSettings,
}

fn main() -> ExitCode {
    let log_level = |settings: &Settings| settings.agemo.log_level;
    rtd_service::main_with(Extras { log_level, ..Extras::default() }, run)
}

fn run(settings: Settings) -> anyhow::Result<()> {
    let Settings { kafka, application, .. } = &settings;
    let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
    let mut config = settings.agemo.config(&settings.pubsub)?;
    config.has_pipeline = kafka.is_configured();
    let service = Service::start(config, &settings.priorities, application, &monitor)?;
    monitor.serve(&settings.monitor, ports::PUBSUB)?;
    if !kafka.is_configured() {
        tracing::info!("BOOTSTRAP_SERVERS is not set, so the pipeline offers no subjects");
        shutdown.wait();
        return Ok(());
    }
    let subscription = service.subscription(application, &settings.topics);
    let inbox = Inbox::kafka(&kafka.connection()?, &subscription)?;
    inbox.status().watch(&monitor, Service::STAGE)?;
    service.publish(&inbox, true, &kafka.registry()?, &shutdown)
}

use std::collections::BTreeMap;

use flate2::read::GzDecoder;
use h3o::LatLng;
use rtd_model::BusPositionSpeed;
use serde_json::{Value, json};
use uuid::Uuid;

use super::*;
use crate::fleet::tests::{MINUTE, NOW, bus, fleet, leg, of_feed};
use crate::hub::{Access, Client};
use crate::limits;
use crate::outbox::{Frame, Outbox};
use crate::wire::{Envelope, Open, Operation};

struct Scene {
    fleet: Mutex<Fleet>,
    hub: Mutex<Hub>,
    publisher: Publisher,
}

/// A client that applies what it is sent.
struct Follower {
    outbox: Arc<Outbox>,
    objects: BTreeMap<String, Value>,
    /// Of each batch: whether it was whole, and its number of rows.
    batches: Vec<(bool, usize)>,
}

impl Scene {
    fn new() -> Self {
        let hub = Hub::new(1, |name| names::is_possible(name, Resolution::Six));
        Self { fleet: fleet().into(), hub: hub.into(), publisher: Publisher::new(Resolution::Six) }
    }

    fn follow(&self, channel: &str) -> Follower {
        let (id, mut hub) = (Uuid::new_v4(), self.hub.lock());
        let outbox = hub.connect(Client { id, identity: id, access: Access::Read }, "".into());
        let open = Open { name: channel.into(), flow: "INGRESS".into(), ..Open::default() };
        assert_eq!(
            hub.handle(id, Envelope::new("1", Operation::ChannelOpen(open)), NOW).refusal,
            None
        );
        drop(hub);
        self.tick(NOW);
        Follower { outbox, objects: BTreeMap::new(), batches: Vec::new() }
    }

    fn report(&self, report: &BusPositionSpeed) {
        self.fleet.lock().report(report, report.timestamp, report.timestamp);
        self.tick(report.timestamp);
    }

    fn tick(&self, now: i64) {
        let Self { fleet, hub, publisher } = self;
        fleet.lock().tick(now);
        let followed = hub.lock().followed();
        publisher.send_reports(&followed, fleet, hub, now);
        if followed.contains(&names::CELLS.into()) {
            publisher.update_cells(fleet, hub, now);
        }
        hub.lock().drop_idle_channels();
    }
}

impl Follower {
    fn objects(&mut self) -> &BTreeMap<String, Value> {
        for message in self.outbox.take(usize::MAX).iter().map(|frame| frame.message()) {
            match (message.kind(), &message.payload) {
                (Some(Operation::ChannelDelete(gone)), _) => {
                    drop(self.objects.remove(&gone.payload_id))
                }
                (_, Some(Payload { r#type, data, .. })) if r#type.ends_with("gzip") => {
                    self.apply(serde_json::from_reader(GzDecoder::new(&**data)).unwrap());
                }
                (_, Some(Payload { id, data, .. })) => {
                    self.objects
                        .insert(id.clone(), serde_json::from_slice(data).unwrap_or_default());
                }
                _ => {}
            }
        }
        &self.objects
    }

    fn apply(&mut self, batch: Value) {
        let [fields, rows, deleted] =
            ["fields", "rows", "deleted"].map(|it| batch[it].as_array().unwrap());
        self.objects.retain(|id, _| batch["whole"] == false && !deleted.contains(&json!(id)));
        for row in rows.iter().map(|row| row.as_array().unwrap()) {
            let names = fields.iter().map(|name| name.as_str().unwrap());
            self.objects.insert(row[0].as_str().unwrap().into(), names.zip(row.clone()).collect());
        }
        self.batches.push((batch["whole"] == true, rows.len()));
    }

    fn ids(&mut self) -> Vec<&str> {
        self.objects().keys().map(String::as_str).collect()
    }
}

#[test]
fn a_vehicle_is_deleted_from_the_route_and_area_that_it_leaves() {
    let scene = Scene::new();
    scene.report(&bus("bus", NOW, "15", 39.7));
    let area = format!("rtd/area/{}", LatLng::new(39.7, -105.0).unwrap().to_cell(Resolution::Six));
    let channels = ["rtd/fleet", "rtd/route/15", "rtd/symbols/route/15", &area, "rtd/route/16"];
    let mut followers = channels.map(|channel| scene.follow(channel));
    assert_eq!(followers.each_mut().map(|f| f.objects().len()), [1, 1, 1, 1, 0]);

    scene.report(&bus("bus", NOW + 1, "16", 40.7));
    assert_eq!(followers.each_mut().map(|f| f.objects().len()), [1, 0, 0, 0, 1]);
    assert_eq!(followers[0].objects()["bus"]["milesPerHour"], Value::Null);
}

#[test]
fn feeds_with_the_same_ids_stay_apart_in_every_channel() {
    let scene = Scene::new();
    for (feed, meters) in [("a", 100.0), ("b", 200.0)] {
        scene.report(&of_feed(feed, leg(NOW, "1", meters, 10.0)));
    }
    assert_eq!(scene.follow("rtd/fleet").ids(), ["a:bus", "b:bus"]);
    assert_eq!(scene.follow("rtd/symbols/fleet").ids().len(), 2);
    assert_eq!(scene.follow("rtd/route/b:1").ids(), ["b:bus"]);
    assert_eq!(scene.follow("rtd/route/1").ids(), [""; 0]);
    assert_eq!(scene.follow("rtd/batches/b").objects()["bus"]["meters"], 200.0);
    let mut cells = scene.follow("rtd/cells");
    let cells: Vec<_> =
        cells.objects().iter().map(|(id, it)| (&id[..2], it["meters"].clone())).collect();
    assert_eq!(cells, [("a:", json!(100.0)), ("b:", json!(200.0))]);
}

#[test]
fn nothing_is_made_while_nobody_follows_and_an_expired_vehicle_leaves_nothing_behind() {
    let scene = Scene::new();
    scene.report(&leg(NOW, "15", 1.0, 1.0));
    assert_eq!(scene.hub.lock().report_channels(), json!([]));

    let mut followers = ["rtd/fleet", "rtd/cells", "rtd/batches"].map(|it| scene.follow(it));
    scene.tick(NOW + 10 * MINUTE - 1);
    assert_eq!(followers.each_mut().map(|it| it.ids().len()), [1; 3]);
    scene.tick(NOW + 10 * MINUTE);
    assert_eq!(followers.each_mut().map(|it| it.ids().len()), [0; 3]);
    assert_eq!(scene.hub.lock().report_channels().as_array().unwrap().len(), 3);
    assert_eq!(scene.hub.lock().report_entities(None).count(), 0);
}

#[test]
fn a_cells_speed_is_its_metres_over_its_seconds_within_the_window() {
    let scene = Scene::new();
    let mut cells = scene.follow("rtd/cells");
    let mut speed_at = |now| {
        scene.tick(now);
        cells.objects().values().next().unwrap()["milesPerHour"].as_f64().unwrap().round()
    };
    scene.report(&leg(NOW, "15", 1609.344, 60.0));
    scene.report(&leg(NOW + 5 * MINUTE, "15", 0.0, 180.0));
    assert_eq!(speed_at(NOW + 5 * MINUTE), 15.0);
    assert_eq!(speed_at(NOW + 10 * MINUTE), 0.0);
}

#[test]
fn batches_bring_only_changes_and_a_client_that_fell_behind_gets_a_whole_one() {
    let scene = Scene::new();
    let [mut quick, mut stalled] = [(); 2].map(|()| scene.follow("rtd/batches"));
    let backlog = Envelope { id: "x".repeat(limits::BEHIND_BYTES), ..Envelope::default() };
    stalled.outbox.push(&Frame::new(&backlog, None));
    let waiting = stalled.outbox.len();
    for (id, lat) in [("a", 39.1), ("b", 39.2), ("a", 39.123_456_78)] {
        scene.report(&bus(id, NOW + (lat * 100.0) as i64, "15", lat));
    }
    assert_eq!(stalled.outbox.len(), waiting);
    assert_eq!(quick.objects()["a"]["lat"], 39.123_457);
    assert_eq!(quick.batches, [(true, 0), (false, 1), (false, 1), (false, 1)]);

    assert_eq!(stalled.ids(), [""; 0]);
    scene.tick(NOW + MINUTE);
    assert_eq!(stalled.objects(), quick.objects());
    assert_eq!((stalled.batches, quick.batches.len()), (vec![(true, 0), (true, 2)], 4));
}

#[test]
fn only_names_that_could_get_vehicles_can_be_opened_early() {
    let possible = |name| names::is_possible(name, Resolution::Six);
    for name in ["rtd/symbols/fleet", "rtd/route/a/b", "rtd/area/86268cdafffffff", "rtd/batches/a"]
    {
        assert!(possible(name), "{name}");
    }
    for name in ["fleet", "rtd/route/", "rtd/symbols/cells", "rtd/area/8c268cd8d171dff"] {
        assert!(!possible(name), "{name}");
    }
    assert!(!["rtd/batches/", "rtd/batchesa", "rtd/symbols/batches"].into_iter().any(possible));
}

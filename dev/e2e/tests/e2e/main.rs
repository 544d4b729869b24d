//! The built binaries on real servers: `./x test`. One test binary, because each is slow to link,
//! with one module per subject.

mod access;
mod analytics;
mod archive;
mod captures;
mod confluent;
mod doctor;
mod doors;
mod elastic;
mod exactly_once;
mod examples;
mod formats;
mod habits;
mod inbox;
mod leaks;
mod library;
mod live;
mod live_feeds;
mod mec;
mod oauth;
mod priority;
mod pubsub;
mod python_guide;
mod registry;
mod replays;
mod security;
mod several_feeds;
mod sinks;
mod stops;
mod subscribe;
mod tail;
mod timetables;
mod trip_updates;
mod unattended;
mod vehicles;

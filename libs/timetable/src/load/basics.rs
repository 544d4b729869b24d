//! The small tables: the agency's time zone, routes, stops and calendars.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::LoadError;
use super::table::Column::{Optional, Required};
use super::table::{Field, Tables};
use crate::calendar::Service;
use crate::timetable::ById;
use crate::{Route, Stop};

/// GTFS has all of a feed's agencies in one zone.
pub(super) fn time_zone(tables: &mut Tables) -> Result<TimeZone, LoadError> {
    let mut found = None;
    tables.read("agency.txt", [Required("agency_timezone")], |_, [name]| {
        let zone = TimeZone::get(&name.id()?).map_err(|_| name.fault("is unknown"))?;
        let first = found.get_or_insert_with(|| zone.clone());
        if *first == zone { Ok(()) } else { Err(name.fault("is not the first agency's")) }
    })?;
    found.ok_or_else(|| LoadError::NoTimeZone(tables.warnings.clone()))
}

pub(super) fn routes(tables: &mut Tables) -> Result<ById<Arc<Route>>, LoadError> {
    let columns = [
        Required("route_id"),
        Optional("route_short_name"),
        Optional("route_long_name"),
        Optional("route_type"),
        Optional("route_color"),
        Optional("route_text_color"),
    ];
    let mut routes = ById::default();
    tables.read("routes.txt", columns, |_, [id, short, long, kind, fill, ink]| {
        let id = id.new_id(&routes)?;
        let route = Route {
            id: id.to_string(),
            name: short.string().or_else(|| long.string()).unwrap_or_else(|| id.to_string()),
            long_name: long.string(),
            color: color(fill),
            text_color: color(ink),
            route_type: kind.number_if_any(),
        };
        routes.insert(id.into(), Arc::new(route));
        Ok(())
    })?;
    Ok(routes)
}

fn color(field: Field) -> Option<String> {
    let digits = field.text()?.trim_start_matches('#').to_ascii_uppercase();
    (digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(digits)
}

pub(super) fn stops(tables: &mut Tables) -> Result<ById<Arc<Stop>>, LoadError> {
    let columns = [
        Required("stop_id"),
        Optional("stop_name"),
        Required("stop_lon"),
        Required("stop_lat"),
        Optional("location_type"),
        Optional("parent_station"),
    ];
    let mut stops = ById::default();
    tables.read("stops.txt", columns, |_, [id, name, lon, lat, kind, parent]| {
        // Entrances, points in a station and boarding areas are of no use to a vehicle.
        if (2..=4).any(|other| kind.is(other)) {
            return Ok(());
        }
        let id = id.new_id(&stops)?;
        let stop = Stop {
            id: id.to_string(),
            name: name.string().unwrap_or_else(|| id.to_string()),
            location: Field::location(lon, lat)?,
            parent_id: parent.string(),
        };
        stops.insert(id.into(), Arc::new(stop));
        Ok(())
    })?;
    Ok(stops)
}

pub(super) fn services(tables: &mut Tables) -> Result<ById<Service>, LoadError> {
    let has_weeks = tables.archive.has("calendar.txt");
    let has_dates = tables.archive.has("calendar_dates.txt");
    if !has_weeks && !has_dates {
        return Err(LoadError::MissingFile("calendar.txt or calendar_dates.txt"));
    }
    let mut services = ById::<Service>::default();
    if has_weeks {
        let columns = [
            "service_id",
            "start_date",
            "end_date",
            "monday",
            "tuesday",
            "wednesday",
            "thursday",
            "friday",
            "saturday",
            "sunday",
        ];
        tables.read(
            "calendar.txt",
            columns.map(Required),
            |_, [id, first, last, weekdays @ ..]| {
                let id = id.new_id(&services)?;
                if let Some(odd) =
                    weekdays.iter().find(|it| !(it.is(0) || it.is(1) || it.is_blank()))
                {
                    return Err(odd.fault("is neither 0 nor 1"));
                }
                let weekly = Some((weekdays.map(|it| it.is(1)), first.day()?..=last.day()?));
                services.insert(id.into(), Service { weekly, ..Service::default() });
                Ok(())
            },
        )?;
    }
    if has_dates {
        let columns = ["service_id", "date", "exception_type"].map(Required);
        tables.read("calendar_dates.txt", columns, |_, [id, date, kind]| {
            if !kind.is(1) && !kind.is(2) {
                return Err(kind.fault("is neither 1 nor 2"));
            }
            let day = date.day()?;
            services.entry(id.id()?.into()).or_default().exceptions.insert(day, kind.is(1));
            Ok(())
        })?;
    }
    Ok(services)
}

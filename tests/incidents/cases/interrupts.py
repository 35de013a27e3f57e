"""CPU time that a neighbour's packets take. Both ends of the flood are guilty."""

import flood
import servers
from cases import case


@case(short=True)
def interrupt_flood(stage):
    stage.extras()
    clock = stage.timed_victim("-u", 10_000, "gaps")
    ticks = stage.alone(clock)
    stage.expect("interrupt", "neighbour", *flood.start(stage), clock=clock, unloaded=ticks)
    stage.measure()


@case()
def interrupt_from_outside(stage):
    """The packets have no owner until they have been routed to the container that they are for."""
    stage.extras()
    clock = stage.timed_victim("-u", 10_000, "gaps")
    ticks = stage.alone(clock)
    stage.expect("interrupt", "neighbour", flood.start_routed(stage), clock=clock, unloaded=ticks)
    stage.measure()


@case()
def interrupt_routed_between_pods(stage, addresses=flood.IPV4):
    """The packets have lost their socket on the way. Only their sender is guilty."""
    stage.extras()
    clock = stage.timed_victim("-u", 10_000, "gaps")
    ticks = stage.alone(clock)
    sender = stage.container("sender")
    flood.start_routed(stage, sender, addresses)
    stage.expect("interrupt", "neighbour", sender, clock=clock, unloaded=ticks)
    stage.measure()


@case()
def interrupt_routed_over_ipv6(stage):
    interrupt_routed_between_pods(stage, flood.IPV6)


@case()
def interrupt_nginx(stage):
    stage.extras()
    servers.nginx(stage)
    stage.alone()
    stage.expect("interrupt", "neighbour", *flood.start(stage))
    stage.measure()

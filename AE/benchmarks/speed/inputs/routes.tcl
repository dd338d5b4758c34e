# Finds the cheapest routes through a grid.
set seed 5
proc draw {below} {
    set ::seed [expr {$::seed * 16807 % 2147483647}]
    expr {$::seed % $below + 1}
}
proc cheapest {costs size} {
    set best [dict create 0 0]
    set waiting 0
    for {set next 0} {$next < [llength $waiting]} {incr next} {
        set at [lindex $waiting $next]
        foreach step [list 1 -1 $size -$size] {
            set to [expr {$at + $step}]
            if {$to < 0 || $to >= $size * $size} continue
            set cost [expr {[dict get $best $at] + [lindex $costs $to]}]
            if {![dict exists $best $to] || $cost < [dict get $best $to]} {
                dict set best $to $cost
                lappend waiting $to
            }
        }
    }
    lindex [lsort -integer [dict values $best]] end
}
for {set round 0} {$round < 32} {incr round} {
    set costs {}
    for {set at 0} {$at < 900} {incr at} {lappend costs [draw 9]}
    puts [cheapest $costs 30]
}

# Fills in form letters, and wraps their lines.
proc wrapped {text width} {
    set lines {}
    set line ""
    foreach word [split $text] {
        if {[string length $line] + [string length $word] > $width} {
            lappend lines [string trimright $line]
            set line ""
        }
        append line $word " "
    }
    join [lappend lines $line] \n
}
set letter {Dear $name, your order [format %06d $number] of @N@ crates leaves on day [expr {$number % 28 + 1}].}
for {set number 0} {$number < 24000} {incr number} {
    set name [string totitle [string range "rosemarybasilthymesage" [expr {$number % 13}] end-3]]
    set text [wrapped [string map [list @N@ [expr {$number * 7 % 50}]] [subst $letter]] 30]
    switch -glob $name {R* - B* {incr seen(first)} *y* {incr seen(second)} default {incr seen(other)}}
    if {[regexp {day (\d+)} $text -> day]} {incr seen(days) $day}
}
puts [lsort [array get seen]]

"""The settings of Control-M that are modelled, or known to have no effect. Others are reported.

"No effect" is on when a job runs and on what its command does.
"""

from restart_dask.formats.estate.dates import MONTHS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


XML_CRITERIA = (
    *(month.upper() for month in MONTHS),
    *("DAYS", "WEEKDAYS", "DAYS_AND_OR", "DATE", "DAYSCAL", "WEEKSCAL", "CONFCAL", "SHIFT"),
    *("SHIFTNUM", "ACTIVE_FROM", "ACTIVE_TILL", "RULE_BASED_CALENDAR_RELATIONSHIP"),
    "TAG_RELATIONSHIP",
)
_XML_MODELLED = _words("""
    JOBNAME MEMNAME MEMLIB FILE_NAME FILE_PATH CMDLINE TASKTYPE APPL_TYPE NODEID RUN_AS OWNER
    DATACENTER FOLDER_NAME TABLE_NAME SMART_FOLDER_NAME GROUP FOLDER_ORDER_METHOD USERDAILY
    TIMEFROM TIMETO TIMEZONE DUE_OUT DUE_OUT_DAYSOFFSET CONFIRM PRIORITY CRITICAL ADJUST_COND
    CYCLIC CYCLIC_TYPE CYCLIC_TIMES_SEQUENCE CYCLIC_INTERVAL_SEQUENCE IND_CYCLIC INTERVAL MAXRERUN
    USE_INSTREAM_JCL OVERLIB OVERRIDE_PATH
""")
_XML_WITHOUT_EFFECT = _words("""
    APPLICATION SUB_APPLICATION DESCRIPTION AUTHOR CREATED_BY DOCLIB DOCMEM JOBISN JOB_VERSION
    VERSION VERSION_OPCODE VERSION_SERIAL VERSION_HOST IS_CURRENT_VERSION CREATION_USER
    CREATION_DATE CREATION_TIME CHANGE_USERID CHANGE_DATE CHANGE_TIME MODIFIED LAST_UPLOAD CHECKSUM
    PLATFORM TYPE REAL_FOLDER_ID REAL_TABLEID FOLDER_ID TABLE_ID FOLDER_DSN TABLE_DSN PARENT_FOLDER
    PARENT_TABLE JOBS_IN_GROUP USED_BY USED_BY_CODE SITE_STANDARD_NAME ENFORCE_VALIDATION
    AUTOARCH MAXDAYS MAXRUNS MAXWAIT SYSDB RETRO REMOVEATONCE DAYSKEEPINNOTOK STAT_CAL CATEGORY
    APPL_VER APPL_FORM CM_VER INSTREAM_JCL CYCLIC_TOLERANCE PREVENTNCT2 RERUNMEM OPTION FROM PAR
    SCHEDULING_ENVIRONMENT SYSTEM_AFFINITY REQUEST_NJE_NODE LARGE_SIZE
""")
XML = _XML_MODELLED | _XML_WITHOUT_EFFECT | {*XML_CRITERIA}
XML_WITHIN = {
    "INCOND": _words("NAME ODATE AND_OR OP"),
    "OUTCOND": _words("NAME ODATE SIGN"),
    "ON": _words("STMT CODE"),
    "QUANTITATIVE": _words("NAME QUANT ONOK ONFAIL"),
    "CONTROL": _words("NAME TYPE ONFAIL"),
    "SHOUT": _words("WHEN TIME DAYSOFFSET URGENCY DEST MESSAGE"),
    **dict.fromkeys(("RULE_BASED_CALENDAR", "TAG"), XML | {"NAME", "TAG_NAME", "LEVEL"}),
}
XML_ELEMENTS_WITHOUT_EFFECT = _words("""
    CAPTURE ADDITIONAL_FOLDER_DETAILS BUSINESS_PARAMETER STEP_RANGE WORKSPACE DOMAIL DOSHOUT
    DOREMEDY DOOUTPUT DOSYSOUT DOVARIABLE DOAUTOEDIT DOAUTOEDIT2 DOIFRERUN
""")

_JSON_MODELLED = _words("""
    Type Name Defaults ControlmServer OrderMethod When TimeZone AdjustEvents Confirm Priority
    Critical Host RunAs RunAsDummy Command FileName FilePath Arguments Variables Rerun
    RerunIntervals RerunSpecificTimes RerunLimit MustEnd ServicePriority CompleteBy CompleteIn
""")
JSON_NOT_RUNNABLE = ("PreCommand", "PostCommand", "OverridePath")
_JSON_WITHOUT_EFFECT = _words("""
    Application SubApplication Description Comment CreatedBy DocumentationFile DocumentationUrl
    SiteStandard BusinessFields PathElement FolderLibrary MemberLibrary StatisticsCalendar Output
    DaysKeepActive DaysKeepActiveIfNotOk ActiveRetentionPolicy RetroactiveOrder Script
    ConnectionProfile
""")
JSON = _JSON_MODELLED | _JSON_WITHOUT_EFFECT | {*JSON_NOT_RUNNABLE}
JSON_OF_ALL_JOBS = _words("RunOnAllAgentsInGroup EndFolder")
"""They are reported on the job of a plug-in too, whose other keys only say what it does."""
JSON_WITHIN = {
    "When": _words("""
        Schedule Months MonthDays WeekDays DaysRelation SpecificDates MonthDaysCalendar
        WeekDaysCalendar ConfirmationCalendars RuleBasedCalendars StartDate EndDate ActivePeriod
        FromTime ToTime DaysKeepActive
    """),
    "Rerun": _words("Every Units From Times"),
    "RerunLimit": _words("Every Units From Times RerunMember"),
    "RerunIntervals": _words("Intervals From Times"),
    "RerunSpecificTimes": _words("At Tolerance"),
}
JSON_OF_TYPE = {
    **dict.fromkeys(("WaitForEvents", "AddEvents"), _words("Type Name Events")),
    **dict.fromkeys(
        ("Resource:Pool", "Resource:Semaphore"), _words("Type Name Quantity IfOk IfFail")
    ),
    **dict.fromkeys(
        ("Resource:Lock", "Resource:Mutex"), _words("Type Name LockType MutexType IfFail")
    ),
}
JSON_TYPES_WITHOUT_EFFECT = (
    *("Notify:", "ConnectionProfile", "Driver", "SiteStandard", "FolderClientData"),
    *("Action:Mail", "Action:Notify", "Action:Remedy", "Action:Output", "Action:CaptureOutput"),
    *("Action:Set", "Event:Delete"),
)

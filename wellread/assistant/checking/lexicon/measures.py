"""Numbers in words, units and the calendar."""

# ruff: noqa: E501  (a line break would end an entry)

from wellread.assistant.checking.lexicon import either, entries, words


def _numbered(listed: str, first: int = 1, step: int = 1) -> dict[str, int]:
    return {word: first + step * place for place, entry in enumerate(entries(listed)) for word in words(entry)}


CARDINALS = _numbered(
    """zero; one; two dwa dwie dwoch zwei deux два дві двох; three trzy trzech drei trois tres три трьох
    four cztery czterech vier quatre cuatro чотири чотирьох; five pięć pięciu fünf cinq cinco п'ять п'яти
    six sześć sześciu sechs seis шість шести; seven siedem siedmiu sieben siete сім семи
    eight osiem ośmiu acht huit ocho вісім восьми; nine dziewięć dziewięciu neun nueve дев'ять
    ten dziesięć dziesięciu zehn diez десять десяти; eleven; twelve dwanaście dwunastu zwölf дванадцять; thirteen
    fourteen czternaście vierzehn; fifteen; sixteen; seventeen; eighteen; nineteen""",
    first=0,
) | _numbered("twenty; thirty trzydzieści trzydziestu dreissig; forty; fifty; sixty; seventy; eighty; ninety", 20, 10)
ORDINALS = _numbered(
    """first; second; third; fourth; fifth; sixth; seventh; eighth; ninth; tenth; eleventh; twelfth; thirteenth
    fourteenth; fifteenth; sixteenth; seventeenth; eighteenth; nineteenth; twentieth"""
) | {"thirtieth": 30}
SCALES = {"dozen": 12, "hundred": 100} | {
    word: 1000**power
    for word, power in _numbered(
        """thousand tys tysiąc tysiące tysięcy tausend тис тисяч тисячі
        million mln mn mio milion miliona miliony milionów millionen millones млн мільйон мільйона мільйони мільйонів
        billion bn mld mrd miliard miliarda miliardy miliardów milliarde milliarden млрд мільярда мільярдів; trillion"""
    ).items()
}
SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}  # only on money, where "m" is not metres
HAN_DIGITS = _numbered("零 〇; 一; 二 两 兩; 三; 四; 五; 六; 七; 八; 九", first=0)
HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
HAN_COUNTERS = "个個年月日天次名人位项条种件台岁元倍小分周公米欧美层家本"
NAMED_FIGURES = {
    "twice": (2, "times"),
    "noon": (12, "clock"),
    "midday": (12, "clock"),
    "midnight": (0, "clock"),
    "half": (50, "percent"),
    "fortnight": (2, "week"),
}
FRACTIONS = {"third": 3, "thirds": 3, "quarter": 4, "quarters": 4, "fifth": 5, "fifths": 5, "half": 2}

MONTHS = _numbered(
    """january jan styczeń stycznia styczniu januar janvier enero січень січня січні
    february feb lutego lutym februar février febrero лютий лютого лютому
    march mar marzec marca marcu märz marzo березень березня березні
    april apr kwiecień kwietnia kwietniu avril abril квітень квітня квітні; may maj maja maju mai mayo травень травня травні
    june jun czerwiec czerwca czerwcu juni juin junio червень червня червні
    july jul lipiec lipca lipcu juli juillet julio липень липня липні
    august aug sierpień sierpnia sierpniu août agosto серпень серпня серпні
    september sep sept wrzesień września wrześniu septembre septiembre вересень вересня вересні
    october oct październik października październiku oktober octobre octubre жовтень жовтня жовтні
    november nov listopad listopada listopadzie novembre noviembre листопад листопада листопаді
    december dec grudzień grudnia grudniu dezember décembre diciembre грудень грудня грудні"""
)
DOUBTFUL_MONTHS = words("may march jan mar maja mai mayo julio sep dec jun")  # ordinary words and names too
WEEKDAYS = _numbered(
    """monday mondays poniedziałek poniedziałki montag montags lundi lunes понеділок понеділка понеділках
    tuesday tuesdays wtorek wtorki dienstag dienstags mardi martes вівторок вівторка вівторках
    wednesday wednesdays środa środę środy mittwoch mittwochs mercredi miércoles середа середу середах
    thursday thursdays czwartek czwartki donnerstag donnerstags jeudi jueves четвер четверга четвергах
    friday fridays piątek piątki freitag freitags vendredi viernes п'ятниця п'ятницю п'ятницях
    saturday saturdays sobota sobotę soboty samstag samstags samedi sábado субота суботу суботах
    sunday sundays niedziela niedzielę niedziele niedzieli sonntag sonntags dimanche неділя неділю неділі"""
)

# Each entry: what is measured, the unit's size, and its spellings, of which the first is its name.
_UNITS = [
    entry.split(maxsplit=2)
    for entry in entries(
        """time .001 millisecond milliseconds ms; time 1 second seconds sec secs sekund sekunden секунд 秒
        time 60 minute minutes min mins minut minuty minuten хвилин хвилини 分钟
        time 3600 hour hours h hr hrs godzin godziny godz stunden heures horas годин години 小时 个小时
        time 86400 day days dni dzień dnia tage tagen jours días днів дні день 天
        time 604800 week weeks tygodni tygodnie wochen semaines semanas тижнів тижні 周
        calendar 1 month months miesięcy miesiące miesiąca monate monaten mois meses місяців місяці 个月
        calendar 12 year years yr yrs lat lata jahre jahren ans años років роки 年; calendar 120 decade decades
        length .001 mm millimetre millimetres millimeter millimeters; length .01 cm centimetre centimetres centimeters
        length 1 metre metres meter meters m metrów метрів 米; length .3048 foot feet ft; length .0254 inch inches
        length 1000 km kilometre kilometres kilometer kilometers kilometrów км 公里; length 1609.344 mile miles mi
        mass .000001 mcg microgram micrograms; mass .001 mg milligram milligrams мг 毫克; mass 1 gram grams g 克
        mass 1000 kg kilogram kilograms kilo kilos кг 公斤; mass 1000000 tonne tonnes ton tons 吨; mass 453.592 lb lbs
        volume .001 ml millilitre millilitres milliliters; volume 1 litre litres liter liters l; volume 3.785 gallon gallons
        data 1 kb kilobytes; data 1000 mb megabytes; data 1000000 gb gigabytes; data 1000000000 tb terabytes
        power 1 watt watts; power 1000 kw kilowatts; power 1000000 mw megawatts; energy 1 kwh; energy 1000 mwh
        celsius 1 °c celsius 摄氏度; fahrenheit 1 °f fahrenheit; times 1 times razy mal рази разів 次
        percent 1 percent % pct procent proc prozent відсотків відсотки
        money 0 euro euros eur € євро 欧元; money 0 dollar dollars usd $ dolarów доларів 美元; money 0 pound pounds gbp £
        money 0 zł zloty złotych złote pln злотих; money 0 yen jpy; money 0 yuan 元 rmb cny; money 0 franc francs chf
        money 0 грн гривень uah hryvnias; money 0 cent cents"""
    )
]
UNITS = {spelling: listed.split()[0] for _, _, listed in _UNITS for spelling in words(listed)}
SIZES = {listed.split()[0]: (measured, float(size)) for measured, size, listed in _UNITS}
# How many of one period a longer one holds, where the calendar makes it a convention.
PERIODS = {("year", "month"): 12, ("year", "week"): 52, ("year", "day"): 365, ("year", "quarter"): 4}
PERIODS |= {("quarter", "month"): 3, ("week", "day"): 7, ("day", "hour"): 24}
PERIOD_WORDS = {"annual": "year", "annually": "year", "yearly": "year", "annum": "year", "monthly": "month"}
PERIOD_WORDS |= {"weekly": "week", "daily": "day", "hourly": "hour", "quarterly": "quarter"}
PERIOD_WORDS |= dict.fromkeys(words("jahr jährlich année annuel año anual rocznie рік щороку"), "year")
PERIOD_WORDS |= dict.fromkeys(words("monat monatlich mois mensuel mes mensual miesięcznie місяць щомісяця"), "month")
PERIOD_WORDS |= {period: period for period in PERIOD_WORDS.values()}

AT_MOST = either(
    "at most; (?<!(?:add|adds|added|adding|sums?|goes|went) )up to; maximum of; within; (?:less|fewer|lower|shorter|earlier) than; under; below"
)
AT_LEAST = either("at least; minimum of; (?:more|greater|higher|longer|later) than; exceed(?:s|ing)?; over; above")
ROUGHLY = either(
    "about; around; roughly; approximately; nearly; almost; some; circa; około; etwa; rund; близько; ~; 约"
)

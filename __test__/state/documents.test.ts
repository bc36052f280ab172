// Libraries' documents, and variables that hold a part of one.
import { describeRoundTrips, EVERY_WAY, type Row } from "./round-trip.js";
import { py } from "./support.js";

const ROWS: Row[] = [
  [
    "an openpyxl workbook, with a sheet and a cell of it",
    py`
      import io, openpyxl
      from openpyxl.styles import Font
      book = openpyxl.Workbook(); sheet = book.active
      for n in range(2000): sheet.append([n, f"row {n}"])
      corner = sheet["A1"]; corner.font = Font(bold=True); sheet.merge_cells("D1:E2"); sheet.column_dimensions["A"].width = 9
      sheet.add_table(openpyxl.worksheet.table.Table(displayName="Rows", ref="A1:B9")); sheet["A1"] = "n"
      book.save(saved_book := io.BytesIO()); loaded_book = openpyxl.load_workbook(saved_book); corner_font = corner.font
    `,
    py`
      sheet.column_dimensions["B"].width = 30; sheet.row_dimensions[3].height = 20; corner.value = "edited"
      sheet["A2"].font = Font(italic=True); loaded_book.active.column_dimensions["C"].width = 5
      book.save(written := io.BytesIO()); loaded_book.save(io.BytesIO()); reread = openpyxl.load_workbook(written).active
      assert (reread["A1"].value, reread["A1"].font.b, reread["A2"].font.i, reread["B2000"].value) == ("edited", True, True, "row 1999")
      assert [reread.column_dimensions[name].width for name in "AB"] == [9, 30] and list(reread.tables) == ["Rows"]
      assert corner_font.b and loaded_book.active["A1"].font.b and str(reread.merged_cells) == "D1:E2"
    `,
  ],
  [
    "a Plotly figure, with its arrays and a trace of it",
    py`
      import numpy as np, plotly.graph_objects as go
      from plotly.subplots import make_subplots
      figure = make_subplots(rows=2); figure.add_scatter(y=np.array([1.0, 2.0]), row=2, col=1)
      figure.update_layout(template=None); figure.frames = [go.Frame(data=[go.Scatter(y=np.arange(2))])]
      trace, axis, figure_json = figure.data[0], figure.layout.xaxis, figure.to_json()
      loose_trace = go.Bar(y=np.arange(3))
    `,
    py`
      assert figure.to_json() == figure_json and figure.data[0].y.tolist() == [1, 2] and loose_trace.y.sum() == 3
      trace.name = axis.title = "edited"; figure.add_trace(loose_trace, row=1, col=1)
      assert figure.to_dict()["data"][0]["name"] == figure.to_dict()["layout"]["xaxis"]["title"]["text"] == "edited"
    `,
  ],
  [
    "BeautifulSoup tags, with their document",
    py`
      import bs4
      soup = bs4.BeautifulSoup("<!DOCTYPE html><ul>" + '<li class="a b">x<!--c--></li>' * 3000 + "</ul>", "html.parser")
      item, items, item_text, soup_text = soup.li, soup.find_all("li"), soup.find_all("li")[1].contents[0], str(soup)
      nested = bs4.BeautifulSoup("<b>" * 3000, "html.parser").find_all("b")[-1]
      feed = bs4.BeautifulSoup("<a xmlns:n='u'><n:b n:k='1'/><c/></a>", "xml"); taken = feed.c.extract()
      by_lxml = bs4.BeautifulSoup("<meta charset='latin1'><p>a", "lxml").p
    `,
    py`
      assert str(soup) == soup_text and items[0] is item is soup.li and len(soup.select("li.b")) == 3000
      item.string = "edited"; item_text.replace_with("too"); items[2].append(soup.new_tag("br"))
      assert soup.text.startswith("editedtoox") and "<br/>" in str(soup) and item.find_next("li") is items[1]
      assert len(list(nested.parents)) == 3000 and taken.parent is None and str(feed.b) == '<n:b n:k="1"/>'
      assert by_lxml.find_previous("meta")["charset"] == "latin1"
    `,
  ],
  [
    "lxml elements, with their tree",
    py`
      import io
      from lxml import etree
      markup = b'<!DOCTYPE r [<!ENTITY e "x">]><?style a?><r xmlns:n="u"> <n:a k="1">&e;<![CDATA[<]]></n:a>t<!--c--><b/><c/>u</r>'
      xml_tree = etree.parse(io.BytesIO(markup), etree.XMLParser(resolve_entities=False, strip_cdata=False))
      branch, remark, branch_attributes = xml_tree.getroot()[0], xml_tree.getroot()[1], xml_tree.getroot()[0].attrib
      instruction = xml_tree.getroot().getprevious(); xml_tree.find("b").text = ""
      removed = xml_tree.find("c"); xml_tree.getroot().remove(removed); xml_text = etree.tostring(xml_tree)
      records = etree.fromstring("<r>" + "<e/>" * 20_000 + "</r>")[:]; lone_remark = etree.Comment("c")
    `,
    py`
      assert etree.tostring(xml_tree) == xml_text and xml_tree.getroot()[:2] == [branch, remark]
      branch_attributes["k"] = "2"
      assert branch.get("k") == "2" and xml_tree.find("b").text == "" and instruction.getnext() is xml_tree.getroot()
      assert (removed.getparent(), removed.tail, lone_remark.text) == (None, "u", "c") and records[0].getparent()[:] == records
    `,
  ],
  [
    "lxml elements of other classes",
    py`
      import lxml.html
      from lxml import etree, objectify
      class Price(etree.ElementBase):
          def amount(self): return int(self.text)
      def parse_prices(text):
          lookup = etree.ElementNamespaceClassLookup(); lookup.get_namespace(None)["price"] = Price
          parser = etree.XMLParser(); parser.set_element_class_lookup(lookup)
          return etree.fromstring(text, parser)
      prices = parse_prices("<r><price>3</price></r>"); called = Price("4")
      order = objectify.fromstring("<order><count>2</count></order>"); order_count = order.count
    `,
    py`
      assert (prices[0].amount(), type(prices.makeelement("price")), called.amount()) == (3, Price, 4)
      assert order.count + 1 == 3 and order_count.getparent() is order
    `,
  ],
  [
    "HTML that is not well formed",
    py`
      import lxml.html
      from lxml import etree
      pages = [lxml.html.document_fromstring(text) for text in (
          '<!DOCTYPE html><p @click="a" "odd>é<o:p>x</o:p><script>a < b</script><!-- a -- b --><a href="é"><form><input disabled>',
          '<!--top--><html><a href="é b">x</a><!-- a -- b --><p>y</html><!--end-->',
      )]
      pages[1].find(".//p").append(pages[1].makeelement("div")); link = pages[1].find(".//a")
      fragment = lxml.html.Element("td"); fragment.text = "a"
      def as_text(): return [etree.tostring(each.getroottree()) for each in pages] + [etree.tostring(fragment)]
      page_texts = as_text()
    `,
    py`
      assert as_text() == page_texts
      assert link.text_content() == "x" and link in pages[1].body and len(pages[0].forms[0].inputs) == 1
    `,
  ],
  [
    "a Word document, with a paragraph of it",
    py`
      import docx, io
      from docx.shared import Inches as WordInches
      report = docx.Document(); report.add_heading("Title"); paragraph = report.add_paragraph("a"); paragraph.add_run(" ")
      report.add_table(2, 2).cell(1, 1).text = "cell"; margin = WordInches(1)
    `,
    py`
      paragraph.add_run("b").bold = True; report.add_paragraph("more", style="List Bullet")
      report.save(written := io.BytesIO()); reread = docx.Document(written)
      assert [each.text for each in reread.paragraphs] == ["Title", "a b", "more"] and margin.inches == 1
      assert reread.tables[0].cell(1, 1).text == "cell"
    `,
  ],
  [
    "a PowerPoint deck, with a slide and a paragraph of it",
    py`
      import io, pptx, pptx.chart.data
      deck = pptx.Presentation(); slide = deck.slides.add_slide(deck.slide_layouts[1]); slide.shapes.title.text = "One"
      bullet = slide.placeholders[1].text_frame.paragraphs[0]; colour = pptx.dml.color.RGBColor(1, 2, 3)
      chart_data = pptx.chart.data.CategoryChartData(); chart_data.categories = ["a"]; chart_data.add_series("s", [5])
      chart = slide.shapes.add_chart(pptx.enum.chart.XL_CHART_TYPE.PIE, 0, 0, 99, 99, chart_data).chart
    `,
    py`
      bullet.text = "edited"; bullet.font.color.rgb = colour; deck.slides.add_slide(deck.slide_layouts[0])
      deck.save(written := io.BytesIO()); reread = pptx.Presentation(written).slides
      assert (len(reread), reread[0].shapes.title.text, reread[0].placeholders[1].text) == (2, "One", "edited")
      assert chart.series[0].values == reread[0].shapes[2].chart.series[0].values == (5,)
    `,
  ],
];

describeRoundTrips("", ROWS, EVERY_WAY);
